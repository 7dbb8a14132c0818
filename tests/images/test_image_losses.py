"""The image losses against torch, MONAI, scikit-image and values worked by hand."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from skimage.metrics import structural_similarity
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F
from torch.testing import assert_close

from flemme_pc.config import WeightedLoss
from flemme_pc.losses import DiceLoss, KLLoss, SSIMLoss, TorchLoss, get_loss

NAMES = ["MSE", "L1", "BCE", "BCEL", "CE", "Dice", "SSIM"]
TORCH = {
    "MSE": F.mse_loss,
    "L1": F.l1_loss,
    "BCE": F.binary_cross_entropy,
    "BCEL": F.binary_cross_entropy_with_logits,
    "CE": F.cross_entropy,
}


def batch(sides=(9, 12), dtype=torch.float64):
    """Scores in (0, 1), class indices, and the same as one-hot targets."""
    generator = torch.Generator().manual_seed(0)
    x = 0.01 + 0.98 * torch.rand(3, 4, *sides, dtype=dtype, generator=generator)
    indices = torch.randint(4, (3, *sides), generator=generator)
    return x.requires_grad_(), indices, F.one_hot(indices, 4).movedim(-1, 1).to(dtype)


def gradient(value, x):
    return torch.autograd.grad(value.sum(), x)[0]


@pytest.mark.parametrize("sides", [(), (11,), (9, 12), (3, 4, 5)])
@pytest.mark.parametrize("name", TORCH)
def test_each_sample_gets_torchs_value_and_gradient(name, sides):
    x, _, y = batch(sides)
    ours = get_loss({"name": name, "reduction": None})(x, y)
    expected = torch.stack([TORCH[name](x[i : i + 1], y[i : i + 1]) for i in range(3)])[:, None]
    assert_close(ours, expected)
    assert_close(get_loss({"name": name, "reduction": "sum"})(x.detach(), y), expected.sum())
    assert_close(gradient(ours, x), gradient(expected, x))


def test_bcel_is_stable_at_extreme_logits():
    x = torch.tensor([[-1e4, -50, -15, 0, 15, 50, 1e4] * 2], requires_grad=True)
    y = torch.tensor([[0.0] * 7 + [1.0] * 7])
    ours, expected = get_loss("BCEL")(x, y), F.binary_cross_entropy_with_logits(x, y)
    assert_close(ours, expected)
    assert_close(get_loss("BCEL")(x.detach(), y), expected)
    assert_close(gradient(ours, x), gradient(expected, x))


@pytest.mark.parametrize("name", ["CE", "Dice"])
def test_class_indices_in_any_form_equal_one_hot_targets(name):
    x, indices, y = batch()
    loss = get_loss(name)
    for target in (indices, indices[:, None], indices.to(torch.uint8), indices.float(), y.bool(), y.long()):
        assert_close(loss(x, target), loss(x, y))


@pytest.mark.parametrize("entry", [*NAMES[:-1], {"name": "Dice", "normalization": "softmax"}])
def test_per_point_labels_keep_their_channels_last(entry):
    x, indices, y = batch((11,))
    mask = indices > 0
    expected = get_loss(entry)(x, y, mask=mask)
    assert_close(get_loss(entry, "pcd")(x.mT, y.mT, mask=mask), expected)
    if entry not in ("MSE", "L1", "BCE", "BCEL"):
        assert_close(get_loss(entry, "pcd")(x.mT, indices, mask=mask), expected)


def test_torch_losses_keep_their_options():
    x, indices, y = batch()
    smooth = TorchLoss(partial(nn.CrossEntropyLoss, label_smoothing=0.1), channel_dim=-1)
    assert_close(smooth(x.movedim(1, -1), indices), F.cross_entropy(x, indices, label_smoothing=0.1))
    weight = torch.tensor(3.0, dtype=torch.float64)
    weighted = TorchLoss(partial(nn.BCEWithLogitsLoss, pos_weight=weight))
    assert_close(weighted(x, y), F.binary_cross_entropy_with_logits(x, y, pos_weight=weight))
    indices[0, :4] = -100
    assert_close(get_loss("CE")(x[:1], indices[:1]), F.cross_entropy(x[:1], indices[:1]))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("normalization", ["sigmoid", "softmax", None])
@pytest.mark.parametrize("sides", [(9, 12), (3, 4, 5)])
def test_dice_agrees_with_monai(sides, normalization, squared):
    monai = pytest.importorskip("monai.losses")
    x, _, y = batch(sides)
    options = {normalization: True} if normalization else {}
    expected = monai.DiceLoss(squared_pred=squared, smooth_nr=0, smooth_dr=0, **options)(x, y)
    ours = DiceLoss(normalization=normalization, squared=squared)(x, y)
    assert_close(ours, expected)
    assert_close(gradient(ours, x), gradient(expected, x))


@pytest.mark.parametrize("fill", [0, 1])
def test_dice_of_large_equal_half_precision_masks_is_zero(fill):
    x = torch.full((1, 1, 512, 512), fill, dtype=torch.float16, requires_grad=True)
    value = DiceLoss(normalization=None)(x, x.detach())
    assert value.item() == 0
    assert gradient(value, x).isfinite().all()


@pytest.mark.parametrize("logit", [-30.0, -70.0, -100.0, -200.0])
def test_dice_gradient_is_finite_where_the_sigmoid_underflows(logit):
    x = torch.full((1, 1, 4, 4), logit, requires_grad=True)
    assert gradient(DiceLoss()(x, torch.zeros(1, 4, 4)), x).isfinite().all()


def test_kl_takes_every_form_of_gaussian():
    mean, logvar, prior_mean, prior_logvar = batch()[0].unbind(1)
    first, prior = Normal(mean, (logvar / 2).exp()), Normal(prior_mean[0], (prior_logvar[0] / 2).exp())
    for form in (first, (mean, logvar), SimpleNamespace(mean=mean, logvar=logvar)):
        assert_close(KLLoss(None)(form, prior), kl_divergence(first, prior).mean((1, 2))[:, None])
        assert_close(KLLoss()(form), kl_divergence(first, Normal(0.0, 1.0)).mean())
    mask = mean > 0.5
    expected = kl_divergence(first, prior)[0][mask[0]].mean()
    assert_close(KLLoss(None)(first, prior, mask=mask)[0, 0], expected)


@pytest.mark.parametrize("sides", [(9, 12), (7, 8, 9), (260, 270)])
def test_ssim_agrees_with_scikit_image(sides):
    x, _, y = batch(sides)
    y = (x.detach() + y) / 2
    pairs = zip(x.detach().numpy(), y.numpy(), strict=True)
    expected = [[1 - structural_similarity(*pair, data_range=2, channel_axis=0)] for pair in pairs]
    assert_close(SSIMLoss(None, data_range=2)(x, y), torch.tensor(expected))


def test_ssim_derivatives_are_right_for_both_images():
    x = batch((8, 9))[0].detach()
    pair = x[:1, :1].requires_grad_(), x[1:2, :1].requires_grad_()
    assert torch.autograd.gradcheck(SSIMLoss(), pair)
    assert torch.autograd.gradgradcheck(SSIMLoss(), pair, fast_mode=True)


@pytest.mark.parametrize("name", NAMES)
def test_reductions_and_sample_weights(name):
    x, _, y = batch(dtype=torch.float32)
    each = get_loss({"name": name, "reduction": "none"})(x, y)
    weight = torch.tensor([2.0, 0.0, 0.5])
    assert each.shape == (3, 1)
    assert_close(get_loss(name)(x, y), each.mean())
    assert_close(get_loss({"name": name, "reduction": "sum"})(x, y), each.sum())
    assert_close(get_loss(name)(x, y, weight), (each[:, 0] * weight).mean())
    assert_close(get_loss(name)(x, y, weight[:, None]), (each[:, 0] * weight).mean())


@pytest.mark.parametrize("form", ["no channel", "one channel", "full"])
@pytest.mark.parametrize(
    "entry", [*({"name": n} for n in NAMES), {"name": "Dice", "normalization": "softmax"}]
)
def test_a_mask_equals_a_crop_whatever_lies_outside(entry, form):
    x, _, y = batch()
    loss = get_loss({**entry, "reduction": None})
    keep = torch.zeros(3, 1, 9, 12, dtype=torch.bool)
    keep[:2, :, :, :8] = True
    mask = {"no channel": keep[:, 0].to(torch.uint8) * 255, "one channel": keep, "full": keep.expand_as(x)}[
        form
    ]
    dirty = x.detach().masked_fill(~keep, torch.nan).requires_grad_()
    masked = loss(dirty, y.masked_fill(~keep, torch.nan), mask=mask)
    cropped = loss(x[:2, ..., :8], y[:2, ..., :8])
    assert_close(masked[:2], cropped)
    assert masked[2].item() == 0
    assert_close(gradient(masked, dirty), gradient(cropped, x))


@pytest.mark.parametrize("name", ["MSE", "BCEL", "Dice", "SSIM"])
def test_a_mask_can_drop_a_channel_for_the_whole_batch(name):
    x, _, y = batch()
    mask = torch.tensor([1, 1, 0, 1]).view(1, 4, 1, 1)
    assert_close(get_loss(name)(x, y, mask=mask), get_loss(name)(x[:, [0, 1, 3]], y[:, [0, 1, 3]]))


@pytest.mark.parametrize("name", ["CE", "Dice"])
def test_a_void_label_can_be_masked(name):
    x, indices, _ = batch()
    indices[..., 8:] = 255
    assert_close(
        get_loss(name)(x, indices, mask=indices != 255), get_loss(name)(x[..., :8], indices[..., :8])
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", NAMES)
def test_half_precision_is_computed_in_float32(name, dtype):
    x, _, y = batch(dtype=dtype)
    with torch.autocast("cpu"):
        value = get_loss(name)(x, y)
    assert_close(value, get_loss(name)(x.float(), y.float()))
    assert gradient(value, x).dtype == dtype


@pytest.mark.parametrize("name", NAMES)
def test_nan_in_one_sample_shows_there_only(name):
    x, _, y = batch()
    x.data[1, 0, 4, 4] = torch.nan
    values = get_loss({"name": name, "reduction": None})(x, y)
    assert values.isnan().flatten().tolist() == [False, True, False]
    if name != "L1":  # torch takes the sign of NaN for 0
        assert gradient(values, x).isnan().flatten(1).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("name", NAMES)
def test_compile_and_torch_func_give_the_eager_gradient(name):
    x, indices, y = batch()
    y = indices if name in ("CE", "Dice") else y
    loss, mask = get_loss({"name": name, "reduction": "sum"}), torch.ones_like(indices)
    expected = gradient(loss(x, y), x)
    torch.compiler.reset()
    assert_close(
        gradient(torch.compile(loss, fullgraph=True, backend="aot_eager")(x, y, mask=mask), x), expected
    )
    assert_close(torch.vmap(torch.func.grad(loss))(x[:, None], y[:, None])[:, 0], expected)


def test_kl_and_weighted_sums_compile():
    x, _, y = batch()
    weighted = WeightedLoss({"CE": get_loss("CE", "pcd"), "Dice": DiceLoss()}, {"CE": 1, "Dice": 2})
    for loss, arguments in [(KLLoss(), ((x, y), (y, x))), (weighted, (x, y))]:
        torch.compiler.reset()
        assert_close(torch.compile(loss, fullgraph=True, backend="aot_eager")(*arguments), loss(*arguments))


X, INDICES, ONE_HOT = batch()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("MSE", (X, ONE_HOT[:, :1]), r"y must have the shape of x, \(3, 4, 9, 12\), got \(3, 1, 9, 12\)"),
        ("MSE", (X, ONE_HOT.numpy()), "y must be a tensor, got ndarray"),
        ("MSE", (X[:0], ONE_HOT[:0]), "not empty"),
        ("MSE", (X, ONE_HOT, torch.ones(4)), r"sample_weight must have shape \(3,\)"),
        ("MSE", (X, ONE_HOT, None, torch.ones(9, 12)), "mask must have the shape of x"),
        ("BCE", (X * 9 - 4, ONE_HOT), "use BCEL for logits"),
        ("BCEL", (X, ONE_HOT.float() * 255), r"y must lie in \[0, 1\], got values from 0 to 255"),
        ("BCEL", (X, ONE_HOT.float() - 1), "from -1 to 0"),
        ("Dice", (X[:, :1], INDICES), "from 0 to 3"),
        ("Dice", (X, INDICES + 1), "class indices from 0 to 3, got 1 to 4"),
        ("CE", (X, INDICES - 1), "class indices from 0 to 3, got -1 to 2"),
        ("CE", (X, INDICES / 2), "fractions"),
        ("CE", (X[:, :1], ONE_HOT[:, :1]), "a channel per class"),
        ("CE", (X, INDICES, None, ONE_HOT), "same in every channel"),
        ({"name": "Dice", "normalization": "softmax"}, (X[:, :1], ONE_HOT[:, :1]), "use sigmoid"),
        ({"name": "Dice", "normalization": None}, (X * 9, ONE_HOT), "for logits"),
        ("SSIM", (X[..., :6], ONE_HOT[..., :6]), "at least 7 pixels"),
        ("SSIM", (X[0], ONE_HOT[0]), r"\(B, C, H, W\)"),
        ("KL", (X,), "x must be a Normal"),
        ("KL", ((X, X[0]),), "differ in shape"),
        ("KL", ((X[:1], X[:1]), (X, X)), "y must broadcast"),
    ],
)
def test_bad_input_names_its_cause(name, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        get_loss(name)(*arguments)
