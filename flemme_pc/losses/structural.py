"""The SSIM loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flemme_pc._options import check_positive
from flemme_pc.losses import inputs, masked
from flemme_pc.losses.base import Loss
from flemme_pc.ssim import UNIFORM_WIDTH, check_window_fits, ssim_map, window_sums

# Elements per step on the CPU: temporaries of this size stay in the cache, which halves the time.
_SLICE = 1 << 19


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
        totals = [
            masked.zero_outside(inside, 1 - ssim_map(first, second, axes, self.data_range)).flatten(1).sum(1)
            for first, second, inside in zip(xs, ys, insides, strict=True)
        ]
        per_sample = torch.cat(totals).view(windows[:2]).sum(1) / masked.kept_count(windows, keep)
        return self.reduce(per_sample, sample_weight)
