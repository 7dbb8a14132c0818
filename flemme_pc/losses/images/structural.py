"""The SSIM loss."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flemme_pc.common.options import check_positive
from flemme_pc.images.ssim import UNIFORM_WIDTH, check_window_fits, ssim_map, window_sums
from flemme_pc.losses.base import Loss
from flemme_pc.losses.images import inputs, masked

# Elements per step on the CPU: temporaries of this size stay in the cache, which halves the time.
_SLICE = 1 << 19


def _totals(x: Tensor, y: Tensor, inside: Tensor | None, data_range: float) -> Tensor:
    """The sum of 1 − SSIM over each plane's windows, from (planes, ...) images."""
    return masked.zero_outside(inside, 1 - ssim_map(x, y, x.ndim - 1, data_range)).flatten(1).sum(1)


class _GradientAtOnce(torch.autograd.Function):
    """Takes a slice's gradient at once, while it is in the cache. That keeps one array instead of 18."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, totals_of: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.enable_grad():
            leaf = x.detach().requires_grad_()
            totals = totals_of(leaf)
            ctx.save_for_backward(x, *torch.autograd.grad(totals.sum(), leaf))
        ctx.totals_of = totals_of
        return totals.detach()

    @staticmethod
    def backward(ctx: Any, by_total: Tensor) -> tuple[Tensor, None]:
        x, slopes = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a higher derivative
            (slopes,) = torch.autograd.grad(ctx.totals_of(x).sum(), x, create_graph=True)
        return slopes * by_total.view(-1, *[1] * (x.ndim - 1)), None


class SSIMLoss(Loss):
    """1 − SSIM of (B, C, H, W) or (B, C, D, H, W) images, with the 7-wide window of `metrics.SSIM`.

    With a mask, only the windows that lie wholly inside it count.

    Args:
        data_range: the width of the range that the values can take: 2 for images in [−1, 1].
    """

    def __init__(self, reduction: str | None = "mean", *, data_range: float = 1.0) -> None:
        super().__init__(reduction)
        self.data_range = check_positive(data_range, "data_range")

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        y = inputs.read_target(x, y, 1, indices=False)
        if x.ndim not in (4, 5):
            raise ValueError(f"x must have shape (B, C, H, W) or (B, C, D, H, W), got {tuple(x.shape)}")
        check_window_fits(x.shape[2:], False, "channels belong on axis 1")
        keep = masked.read_mask(mask, x, 1)
        axes, windows = x.ndim - 2, (*x.shape[:2], *(side - UNIFORM_WIDTH + 1 for side in x.shape[2:]))
        x, y = (masked.zero_outside(keep, inputs.widen(image)).flatten(0, 1) for image in (x, y))
        step = max(1, _SLICE * len(x) // x.numel()) if inputs.can_read(x) else len(x)
        xs, ys = x.split(step), y.split(step)
        insides: Sequence[Tensor | None] = [None] * len(xs)
        if keep is not None:
            keep = ~window_sums(~keep.expand(-1, -1, *x.shape[1:]), axes)  # a sum of booleans is their "or"
            insides = keep.expand(windows).flatten(0, 1).split(step)
        at_once = len(xs) > 1 and x.requires_grad and torch.is_grad_enabled() and inputs.can_fuse(x, y)
        totals = []
        for first, second, inside in zip(xs, ys, insides, strict=True):
            totals_of = partial(_totals, y=second, inside=inside, data_range=self.data_range)
            totals.append(_GradientAtOnce.apply(first, totals_of) if at_once else totals_of(first))
        per_sample = torch.cat(totals).view(windows[:2]).sum(1) / masked.kept_count(windows, keep)
        return self.reduce(per_sample, sample_weight)
