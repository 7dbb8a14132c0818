"""Metrics of two images' intensities: MSE, PSNR and SSIM."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

from flemme_pc.common.options import check_flag, check_positive, optional_channel_dim
from flemme_pc.images.layout import BLOCK, blocks, channels_first, in_memory_order
from flemme_pc.images.ssim import check_window_fits, ssim_map, window_width
from flemme_pc.metrics.base import (
    Array,
    Metric,
    Pair,
    as_tensor,
    check_same_shape,
    on_one_device,
    view_as_tensor,
)

_DTYPE_RANGES = {torch.bool: 1.0, torch.uint8: 255.0, torch.uint16: 65535.0}
_TILE = 3 << 16  # SSIM halves an image until it has no more pixels than this
_SMALL = 1 << 14  # the squares of this many bytes still add up within int32


def default_data_range(x: Tensor, y: Tensor) -> float:
    if x.dtype == y.dtype and y.dtype in _DTYPE_RANGES:
        return _DTYPE_RANGES[y.dtype]
    if not (x.is_floating_point() and y.is_floating_point()):
        raise ValueError(f"data_range must be given for x of {x.dtype} and y of {y.dtype}")
    low, high = in_memory_order(y)[0].aminmax()
    if low.item() < 0 or high.item() > 1:
        raise ValueError(
            f"data_range must be given for a target outside [0, 1], got y from {low:g} to {high:g}"
        )
    return 1.0


def _sum_of_squares(x: Tensor, y: Tensor, count: int) -> float:
    """Σ(x − y)²."""
    if count > BLOCK and x.is_cpu:
        return sum(_sum_of_squares(first, second, len(first)) for first, second in blocks(x, y))
    # On a small image the number of calls is what counts; on a large one, only sum keeps its digits.
    small = count <= _SMALL
    dtype, y_dtype = x.dtype, y.dtype
    if dtype is y_dtype is torch.float32:
        difference = x.sub(y).ravel() if small else x.sub(y)
        total = (difference.dot(difference) if small else difference.square_().sum()).item()
        if 1e-20 < total < math.inf:  # otherwise the squares may have left float32's range
            return total
    if small and dtype is y_dtype is torch.uint8 and x.is_cpu:
        difference = x.int().sub_(y).ravel()
    elif small and y_dtype is not torch.bool:
        total = torch.dist(x.double(), y).item() ** 2
        return total if dtype.is_floating_point or y_dtype.is_floating_point else round(total)
    else:
        difference = (x.double() - y.double()).ravel()
    return difference.dot(difference).item()


def mean_squared_error(x: Tensor, y: Tensor) -> float:
    count = check_same_shape(x, y)
    total = _sum_of_squares(x, y, count)
    if not math.isfinite(total):
        on_one_device(x, y, as_tensor)  # raises, naming the input that is not finite
    return total / count


def _shared_error(pair: Pair) -> float:
    return mean_squared_error(pair.x, pair.y)


class _SquaredError(Metric):
    def __call__(self, x: Array, y: Array) -> float:
        # NaN and inf show in the error itself, which saves the two passes that a `Pair` makes.
        x, y = on_one_device(x, y, view_as_tensor)
        return self.from_error(mean_squared_error(x, y), x, y)

    def score(self, pair: Pair) -> float:
        return self.from_error(pair.shared(_shared_error), pair.x, pair.y)

    @abstractmethod
    def from_error(self, error: float, x: Tensor, y: Tensor) -> float: ...


class MSE(_SquaredError):
    """The mean squared difference. Integers never wrap.

    Example:
        >>> MSE()(torch.tensor([0], dtype=torch.uint8), torch.tensor([20], dtype=torch.uint8))
        400.0
    """

    higher_is_better = False

    def from_error(self, error: float, x: Tensor, y: Tensor) -> float:
        return error


class PSNR(_SquaredError):
    """10 log₁₀(data_range² / MSE) in decibels; inf for equal images.

    Args:
        data_range: by default the dtype's range for uint8, uint16 and bool, and 1 for a float target
            within [0, 1]. Anything else needs it.
    """

    higher_is_better = True

    def __init__(self, data_range: float | None = None) -> None:
        self.data_range = None if data_range is None else check_positive(data_range, "data_range")

    def from_error(self, error: float, x: Tensor, y: Tensor) -> float:
        peak = self.data_range or default_data_range(x, y)
        return 20 * math.log10(peak) - 10 * math.log10(error) if error else math.inf


def _tiles(x: Tensor, y: Tensor, axes: int, overlap: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Cut two images down to fit the cache, so that each window lies in exactly one piece."""
    # Between channels a cut is free. Elsewhere it repeats `overlap` pixels, so the longest side goes first.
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
