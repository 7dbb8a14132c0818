"""From arrays of any dtype, or scores with a channel per class, to checked maps of integer labels."""

import torch
from torch import Tensor

from flemme_pc.images.layout import BLOCK, blocks, channels_first
from flemme_pc.metrics.base import Pair, check_same_shape

# torch can store the wider unsigned types but hardly compute with them.
_COMPUTABLE = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


def computable(values: Tensor) -> Tensor:
    """The same values in a dtype that every reduction supports, and runs at full speed on."""
    if values.dtype == torch.bool:
        return values.view(torch.uint8).clamp(max=1)  # Pillow stores True as 255
    return values.to(_COMPUTABLE[values.dtype]) if values.dtype in _COMPUTABLE else values


def as_given(label: int, *maps: Tensor) -> int:
    """A label as its caller wrote it: `computable` turns the upper half of uint64 negative."""
    return label % 2**64 if any(values.dtype == torch.uint64 for values in maps) else label


def check_whole(values: Tensor, name: str) -> None:
    if not (values.is_floating_point() and values.numel()):
        return
    for (block,) in blocks(values):
        if any(block.frac().aminmax()):
            example = block[block != block.trunc()][0].item()
            raise ValueError(
                f"{name} must hold labels, got the fraction {example:g}: threshold scores first "
                f"({name} > 0.5), or set channel_dim if they have one channel per class"
            )


def best_channel(scores: Tensor) -> Tensor:
    """The argmax of (C, ...) scores; ties go to the first channel."""
    scores, count = computable(scores), len(scores)
    if count > 255 or scores.stride(0) == 1:
        return scores.max(0).indices
    # torch's argmax does not vectorise across an outer axis. These four passes do.
    priority = torch.arange(count, 0, -1, dtype=torch.uint8, device=scores.device)
    is_best = (scores == scores.amax(0)).view(torch.uint8)
    return count - is_best.mul_(priority.view(-1, *[1] * (scores.ndim - 1))).amax(0)


def _bounds(values: Tensor, name: str) -> tuple[int, int]:
    """The least and the greatest label. Both passes over a block find it in the cache."""
    if values.numel() > BLOCK and values.is_cpu:
        lows, highs = zip(*(_bounds(block, name) for (block,) in blocks(values)), strict=True)
        return min(lows), max(highs)
    check_whole(values, name)
    low, high = computable(values).aminmax()
    return int(low), int(high)


def _narrowest(values: Tensor, name: str) -> tuple[Tensor, int, int]:
    """Integer labels, as bytes where they fit, and bounds on their values."""
    if values.dtype == torch.bool:
        return computable(values), 0, 1
    low, high = _bounds(values, name)
    if low >= 0 and high <= 255:
        return values.to(torch.uint8), low, high
    if low < -(2**63) or high >= 2**63:
        raise ValueError(f"{name} must hold labels that fit 64 bits, got values from {low:g} to {high:g}")
    return values.long() if values.is_floating_point() else computable(values), low, high


def _is_mask(values: Tensor, low: int, high: int) -> bool:
    # Adding one wraps 255 to 0, so that only 0 and 255 end below 2.
    return low >= 0 and (high <= 1 or (high == 255 and int((values + 1).amax()) <= 1))


class Labels(Pair):
    """Two integer label maps of one shape, with any strides.

    Attributes:
        low, high: bounds on the labels of both.
        are_masks: whether each, on its own, holds only 0 and 1 or only 0 and 255.
        num_classes: the number of channels they were reduced from, if any.
    """

    def __init__(self, x: Tensor, y: Tensor, num_classes: int | None = None) -> None:
        check_same_shape(x, y)
        first, second = _narrowest(x, "x"), _narrowest(y, "y")
        super().__init__(first[0], second[0])
        self.low, self.high = min(first[1], second[1]), max(first[2], second[2])
        self.are_masks = _is_mask(*first) and _is_mask(*second)
        self.num_classes = num_classes

    def foreground(self) -> "Labels":
        """The same masks with 1 for their foreground."""
        return self if self.high <= 1 else self.shared(_nonzero)


def _nonzero(labels: Labels) -> Labels:
    return Labels(labels.x.bool(), labels.y.bool())


def read_labels(pair: Pair, channel_dim: int | None) -> Labels:
    if channel_dim is None:
        return Labels(pair.x, pair.y)
    check_same_shape(pair.x, pair.y)
    x, y = channels_first(pair.x, channel_dim, "x"), channels_first(pair.y, channel_dim, "y")
    return Labels(x[0], y[0]) if len(x) == 1 else Labels(best_channel(x), best_channel(y), len(x))
