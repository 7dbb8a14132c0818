"""Walking an image as it lies in memory. Volumes often arrive in Fortran order, and colours last."""

from collections.abc import Iterable, Sequence

from torch import Tensor

# Pixels per step on the CPU: enough to occupy the threads, few enough that temporaries stay in the cache.
BLOCK = 1 << 18


def channels_first(values: Tensor, channel_dim: int, name: str) -> Tensor:
    if not -values.ndim <= channel_dim < values.ndim:
        raise ValueError(
            f"channel_dim={channel_dim} is not an axis of {name}, of shape {tuple(values.shape)}"
        )
    return values.movedim(channel_dim, 0)


def memory_order(image: Tensor) -> list[int]:
    """The axes, from the outermost in memory to the innermost."""
    return sorted(range(image.ndim), key=image.stride, reverse=True)


def in_memory_order(*images: Tensor) -> Sequence[Tensor]:
    """Images of one shape, all transposed so that the first is read front to back."""
    if images[0].is_contiguous():
        return images
    order = memory_order(images[0])
    return [image.permute(order) for image in images]


def blocks(*images: Tensor, at_least: int = 0) -> Iterable[Sequence[Tensor]]:
    """The same pixels of each image, a flat block at a time, for a sum whose order does not matter."""
    lines = [image.reshape(-1) for image in in_memory_order(*images)]
    if lines[0].numel() <= BLOCK or not lines[0].is_cpu:
        return [lines]
    return zip(*(line.split(max(BLOCK, at_least)) for line in lines), strict=True)
