"""The image losses on seeded random batches, masks and layouts, against their formulas sample by sample."""

import math
import os

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn import functional as F
from torch.testing import assert_close

from flemme_pc.losses import get_loss
from flemme_pc.losses.images import structural

ELEMENTWISE = {
    "MSE": F.mse_loss,
    "L1": F.l1_loss,
    "BCE": F.binary_cross_entropy,
    "BCEL": F.binary_cross_entropy_with_logits,
}
DICE = [
    {"name": "Dice", "normalization": normalization, "squared": squared}
    for normalization in ("sigmoid", "softmax", None)
    for squared in (False, True)
]
ENTRIES = [*({"name": name} for name in (*ELEMENTWISE, "CE")), *DICE]


def by_formula(entry, x, y, keep):
    """One sample's loss, from (C, pixels) float64 tensors."""
    if not keep.any():
        return 0 * x.sum()
    if entry["name"] in ELEMENTWISE:
        return ELEMENTWISE[entry["name"]](x[keep], y[keep])
    if entry["name"] == "CE":
        return F.cross_entropy(x.T[keep[0]], y.T[keep[0]])
    p = {"sigmoid": x.sigmoid(), "softmax": x.softmax(0), None: x}[entry["normalization"]]
    power = 2 if entry["squared"] else 1
    channels = [(a[kept], b[kept]) for a, b, kept in zip(p, y, keep, strict=True) if kept.any()]
    return sum(1 - 2 * a @ b / (a**power + b**power).sum() for a, b in channels) / len(channels)


@pytest.mark.parametrize("seed", range(int(os.environ.get("IMAGE_CASES", 220))))
def test_values_and_gradients(seed):
    random, entry = np.random.default_rng(seed), ENTRIES[seed % len(ENTRIES)]
    torch.manual_seed(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    shape = (pick(1, 3), pick(2, 5, 17), *random.integers(1, 6, random.integers(4)).tolist())
    dtype = pick(torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)
    x = (0.02 + 0.96 * torch.rand(shape)).to(dtype)
    indices = torch.randint(shape[1] - pick(0, 1), (shape[0], 1, *shape[2:]))  # a class may be absent
    y = torch.zeros(shape, dtype=torch.float64).scatter(1, indices, 1.0)
    mask_shape = [pick(1, size) for size in shape]
    if entry["name"] == "CE":
        mask_shape[1] = 1
    mask = pick(None, torch.rand(mask_shape) < pick(0.1, 0.8))
    keep = torch.ones(shape, dtype=torch.bool) if mask is None else mask.expand(shape)

    exact = x.to(torch.float64, copy=True).requires_grad_()
    samples = zip(*(each.reshape(*shape[:2], -1) for each in (exact, y, keep)), strict=True)
    expected = torch.stack([by_formula(entry, *sample) for sample in samples])
    weight = torch.rand(len(x), dtype=torch.float64)

    unused = ~keep.any(1, keepdim=True)
    x = x.masked_fill(unused, pick(0.5, math.nan, -math.inf, torch.finfo(dtype).min, 1e4))
    if entry["name"] in ("CE", "Dice") and pick(False, True):
        y = indices.masked_fill(unused, 255).to(pick(torch.uint8, torch.uint16, torch.int64, torch.float32))
    else:
        y = y.masked_fill(~keep, 255).to(pick(torch.bool, torch.uint8, torch.uint16, torch.float32, dtype))
    order = random.permutation(x.ndim).tolist()
    x = x.permute(order).contiguous().permute(np.argsort(order).tolist()).requires_grad_()
    form, axis = pick(("img", 1), ("pcd", -1))
    arguments = [None if each is None else each.movedim(1, axis) for each in (x, y, mask)]
    value = get_loss({**entry, "reduction": None}, form)(*arguments[:2], weight, arguments[2])[:, 0]

    assert_close(value.double(), weight * expected, rtol=1e-4, atol=1e-6)
    ours, theirs = torch.autograd.grad(value.sum(), x)[0], torch.autograd.grad(weight @ expected, exact)[0]
    assert_close(ours.double(), theirs, rtol=max(1e-4, torch.finfo(dtype).eps), atol=1e-6)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("entry", ["BCE", "MSE", DICE[0], DICE[2]], ids=str)
def test_every_kind_of_derivative_passes_the_hand_written_ones(entry, masked):
    torch.manual_seed(0)
    x, y = 0.1 + 0.8 * torch.rand(2, 2, 3, 4, dtype=torch.float64)
    mask = torch.rand(2, 4) < 0.7 if masked else None

    def loss(x, y=y):
        return get_loss(entry)(x, y, mask=mask)

    assert gradcheck(loss, x.requires_grad_(), check_batched_grad=True)
    assert gradgradcheck(loss, x)
    assert gradcheck(loss, (x, y.clone().requires_grad_()))
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(loss(forward_ad.make_dual(x, y))).tangent
    assert_close(slope, (torch.autograd.grad(loss(x), x)[0] * y).sum())


@pytest.mark.parametrize("sides", [(8, 9), (7, 8, 7)])
def test_ssim_in_slices_equals_ssim_in_one_piece(sides, monkeypatch):
    torch.manual_seed(0)
    x, y = torch.rand(2, 2, 3, *sides, dtype=torch.float64)
    mask, weight = torch.rand(x.shape) < 0.998, torch.tensor([1.0, 3.0])

    def derivatives():
        value = get_loss("SSIM")(x.requires_grad_(), y, weight, mask)
        (plain,) = torch.autograd.grad(value, x, retain_graph=True)
        (first,) = torch.autograd.grad(value, x, create_graph=True)
        return value, plain, first, torch.autograd.grad((first * y).sum(), x)

    expected = derivatives()
    monkeypatch.setattr(structural, "_SLICE", 150)
    assert_close(derivatives(), expected)


@pytest.mark.parametrize("transform", [lambda f: f, torch.vmap])
def test_bce_at_and_just_past_the_ends_of_its_range(transform):
    x = torch.tensor([[[0.0, 0, 1, 1, 1e-30, 1.004, -0.004, 0.5]]], requires_grad=True)
    y = torch.tensor([[[0.0, 1, 0, 1, 1, 1, 0, 1.004]]])
    clipped = x.detach().clamp(0, 1).requires_grad_()
    ours, expected = (
        transform(get_loss("BCE"))(x, y).sum(),
        F.binary_cross_entropy(clipped, y.clamp(0, 1)),
    )
    assert_close(ours, expected)
    assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(expected, clipped))


@pytest.mark.parametrize("name", ["BCE", "BCEL", "Dice"])
def test_a_target_out_of_range_is_nan_where_it_cannot_raise(name):
    x, y = torch.full((2, 1, 1, 3), 0.5), torch.tensor([0.0, 255.0]).view(2, 1, 1, 1).expand(2, 1, 1, 3)
    gradients, values = torch.vmap(torch.func.grad_and_value(get_loss(name)))(x, y)
    assert values.isnan().tolist() == gradients.isnan().flatten(1).any(1).tolist() == [False, True]


def test_a_mask_from_pillow_may_store_true_as_255():
    x = torch.rand(2, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    mask = x > 0.5
    for name in ("MSE", "Dice"):
        value = get_loss(name)(x, x.flip(0), mask=(mask.to(torch.uint8) * 255).view(torch.bool))
        assert_close(value, get_loss(name)(x, x.flip(0), mask=mask))
