"""The SSIM loss."""

import torch
from torch import Tensor

from flemme_pc.losses import masked
from flemme_pc.losses.base import Loss
from flemme_pc.ssim import check_data_range, check_window_fits, ssim_map, window_sums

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
        self.data_range = check_data_range(data_range)

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        y = masked.read_target(x, y, 1, indices=False)
        if x.ndim not in (4, 5):
            raise ValueError(f"x must have shape (B, C, H, W) or (B, C, D, H, W), got {tuple(x.shape)}")
        check_window_fits(x.shape[2:], False, "channels belong on axis 1")
        keep = masked.read_mask(mask, x, 1)
        step = max(1, _SLICE * len(x) // x.numel()) if masked.can_read(x) else len(x)
        xs, ys = x.split(step), y.split(step)
        keeps = [None] * len(xs) if keep is None else keep.expand(len(x), -1, *x.shape[2:]).split(step)
        per_sample = [self._per_sample(*part) for part in zip(xs, ys, keeps, strict=True)]
        return self.reduce(torch.cat(per_sample), sample_weight)

    def _per_sample(self, x: Tensor, y: Tensor, keep: Tensor | None) -> Tensor:
        axes = x.ndim - 2
        x, y = masked.zero_outside(keep, masked.widen(x)), masked.zero_outside(keep, masked.widen(y))
        if keep is not None:
            keep = ~window_sums(~keep, axes)  # a sum of booleans is their "or"
        return masked.sample_mean(1 - ssim_map(x, y, axes, self.data_range), keep)
