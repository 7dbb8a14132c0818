"""Metrics of two images' intensities: MSE, PSNR and SSIM."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from flemme_pc.common.options import check_flag, check_positive, optional_channel_dim
from flemme_pc.images.layout import blocks, channels_first, in_memory_order
from flemme_pc.images.ssim import check_window_fits, ssim_map, window_width
from flemme_pc.metrics.base import Metric, Pair, check_same_shape

_DTYPE_RANGES = {torch.bool: 1.0, torch.uint8: 255.0, torch.uint16: 65535.0}
_TILE = 3 << 16  # SSIM halves an image until it has no more pixels than this


class UnknownRangeError(ValueError):
    """The images do not tell their range of values, and no `data_range` was given."""


def default_data_range(x: Tensor, y: Tensor) -> float:
    if x.dtype == y.dtype and y.dtype in _DTYPE_RANGES:
        return _DTYPE_RANGES[y.dtype]
    if not (x.is_floating_point() and y.is_floating_point()):
        raise UnknownRangeError(f"data_range must be given for x of {x.dtype} and y of {y.dtype}")
    low, high = in_memory_order(y)[0].aminmax()
    if low.item() < 0 or high.item() > 1:
        raise UnknownRangeError(
            f"data_range must be given for a target outside [0, 1], got y from {low:g} to {high:g}"
        )
    return 1.0


def _sum_of_squares(pair: Pair, dtype: torch.dtype) -> float:
    return sum((x.to(dtype) - y.to(dtype)).square_().sum().item() for x, y in blocks(pair.x, pair.y))


def _mean_squared_error(pair: Pair) -> float:
    count = check_same_shape(pair.x, pair.y)
    # Float32 is three times as fast, but serves only while the squares stay within its range.
    total = _sum_of_squares(pair, torch.float32) if pair.x.dtype == pair.y.dtype == torch.float32 else 0.0
    if not 1e-20 < total < math.inf and not math.isfinite(total := _sum_of_squares(pair, torch.float64)):
        Pair(pair.x, pair.y)  # raises, naming the image that is not finite
    return total / count


class MSE(Metric):
    """The mean squared difference. Integers never wrap.

    Example:
        >>> MSE()(torch.tensor([0], dtype=torch.uint8), torch.tensor([20], dtype=torch.uint8))
        400.0
    """

    higher_is_better = False
    finds_non_finite = True

    def score(self, pair: Pair) -> float:
        return pair.shared(_mean_squared_error)


class PSNR(Metric):
    """10 log₁₀(data_range² / MSE) in decibels; inf for equal images.

    Args:
        data_range: by default the dtype's range for uint8, uint16 and bool, and 1 for a float target
            within [0, 1]. Anything else needs it.
    """

    higher_is_better = True
    finds_non_finite = True

    def __init__(self, data_range: float | None = None) -> None:
        self.data_range = None if data_range is None else check_positive(data_range, "data_range")

    def score(self, pair: Pair) -> float:
        error = pair.shared(_mean_squared_error)
        peak = self.data_range or default_data_range(pair.x, pair.y)
        return 20 * math.log10(peak) - 10 * math.log10(error) if error else math.inf


def _tiles(x: Tensor, y: Tensor, axes: int, overlap: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Cut two images down to fit the cache, so that each window lies in exactly one piece."""
    # A cut between channels repeats no pixels. Any other repeats `overlap`, so it crosses the longest side.
    has_channels = x.ndim > axes and len(x) > 1
    axis = 0 if has_channels else max(range(-axes, 0), key=x.size)
    shared = 0 if has_channels else overlap
    windows = x.shape[axis] - shared
    if x.numel() <= (_TILE if x.is_cpu else 128 * _TILE) or windows < 8 * shared:
        yield x, y
        return
    for start, length in ((0, windows // 2), (windows // 2, windows - windows // 2)):
        span = axis, start, length + shared
        yield from _tiles(x.narrow(*span), y.narrow(*span), axes, overlap)


class SSIM(Metric):
    """The mean structural similarity over the 7-wide windows that fit in the image, and over channels.

    Args:
        data_range: as in `PSNR`.
        channel_dim: None if there is no channel axis. A 2-D input never has one.
        gaussian: the original paper's window: 11 wide, σ = 1.5, with the population covariance.

    Example:
        >>> image = torch.rand(3, 32, 32)
        >>> SSIM()(image, image)
        1.0
    """

    higher_is_better = True

    def __init__(
        self, data_range: float | None = None, channel_dim: int | None = 0, *, gaussian: bool = False
    ) -> None:
        self.data_range = None if data_range is None else check_positive(data_range, "data_range")
        self.channel_dim = optional_channel_dim(channel_dim)
        self.gaussian = check_flag(gaussian, "gaussian")

    def score(self, pair: Pair) -> float:
        x, y = pair.x, pair.y
        check_same_shape(x, y)
        data_range = self.data_range or default_data_range(x, y)
        axes = x.ndim
        if self.channel_dim is not None and x.ndim > 2:
            x, y = channels_first(x, self.channel_dim, "x"), channels_first(y, self.channel_dim, "y")
            axes -= 1
        check_window_fits(x.shape[-axes:], self.gaussian, f"is channel_dim={self.channel_dim} right?")
        exact_in_float32 = all(image.itemsize <= 2 or image.dtype == torch.float32 for image in (x, y))
        dtype = torch.float32 if exact_in_float32 else torch.float64
        total, count = 0.0, 0
        for x_block, y_block in _tiles(x, y, axes, window_width(self.gaussian) - 1):
            x_block, y_block = x_block.to(dtype).contiguous(), y_block.to(dtype).contiguous()
            similarity = ssim_map(x_block, y_block, axes, data_range, self.gaussian)
            total, count = total + similarity.sum().item(), count + similarity.numel()
        return min(total / count, 1.0)
