"""Exact distances from the pixels of one mask to the nearest pixel of another."""

import math
from functools import cached_property

import torch
from torch import Tensor

from flemme_pc.chamfer import nearest

Spacing = tuple[float, ...]

# Below this many pixels, cropping and sweeping cost more in calls than they save.
_SMALL = 1 << 16
# A sweep settles every distance below _REACH + 1 pixels, which is nearly all of them for a fair prediction.
_REACH = 7
_OUT_OF_REACH = (_REACH + 1) ** 2
# A sweep takes about as long per this many pixels as the search takes per point.
_PIXELS_PER_POINT = 100


def frame(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Two boolean masks, cropped to their content and given the empty margin that this module relies on.

    The margin lets a step along any axis be a shift of the flat memory, which torch vectorises in full.
    """
    if x.numel() > _SMALL:
        occupied, box = (x | y).view(torch.uint8), []
        for _ in range(x.ndim):
            filled = occupied.reshape(len(occupied), -1).amax(1).nonzero()
            box.append(slice(int(filled[0]), int(filled[-1]) + 1))
            occupied = occupied[box[-1]].amax(0)
        x, y = x[tuple(box)], y[tuple(box)]
    margin = (1, _REACH - 1) * x.ndim
    return torch.constant_pad_nd(x, margin), torch.constant_pad_nd(y, margin)


def boundary(mask: Tensor) -> Tensor:
    """The pixels of a framed mask that have a face on the background."""
    line, margin = mask.view(-1), mask.stride(0)
    length = line.numel() - 2 * margin
    interior = torch.ones_like(line)
    inner = interior[margin:-margin]
    for stride in mask.stride():
        inner &= line[margin - stride : margin - stride + length]
        inner &= line[margin + stride : margin + stride + length]
    return (line > interior).view(mask.shape)


def _sweep(targets: Tensor) -> Tensor:
    """The flat squared distance transform in bytes, axis by axis, capped at `_OUT_OF_REACH`."""
    squared = (~targets).view(torch.uint8).view(-1).mul_(_OUT_OF_REACH)
    moved = torch.empty_like(squared)
    for stride in targets.stride():
        moved.copy_(squared)
        for step in range(1, _REACH + 1):
            moved += 2 * step - 1  # now step² more than before this axis
            shift = step * stride
            torch.minimum(squared[shift:], moved[:-shift], out=squared[shift:])
            torch.minimum(squared[:-shift], moved[shift:], out=squared[:-shift])
    return squared


def _worth_sweeping(outside: Tensor, edge: Tensor) -> bool:
    return edge.numel() > _SMALL and edge.numel() < _PIXELS_PER_POINT * int((outside | edge).count_nonzero())


def _coordinates(index: Tensor, mask: Tensor) -> Tensor:
    return index[:, None] // index.new_tensor(mask.stride()) % index.new_tensor(mask.shape)


class Distances:
    """The distances from each pixel of `source` to the nearest of `target`, two framed masks.

    Pixels inside the target are only counted. A sweep settles those close to it, and `nearest` the rest,
    when a statistic needs them.

    Args:
        edge: the target's boundary. Seen from outside, the nearest pixel is always on it.
    """

    def __init__(self, source: Tensor, target: Tensor, edge: Tensor, spacing: Spacing) -> None:
        self.size = int(source.count_nonzero())
        self._spacing = spacing
        self._isotropic = len(set(spacing)) == 1
        outside = source > target
        # The distances that the sweep settled, as (distance, how many pixels) in ascending order.
        self._near: list[tuple[float, int]] = []
        if self._isotropic and _worth_sweeping(outside, edge):
            index = outside.view(-1).nonzero().view(-1)
            squared = _sweep(edge).index_select(0, index)
            counts = squared.bincount().tolist()[:_OUT_OF_REACH]
            self._near = [
                (math.sqrt(value) * spacing[0], count) for value, count in enumerate(counts) if count
            ]
            self._far_points = _coordinates(index[squared == _OUT_OF_REACH], edge)
        else:
            self._far_points = outside.nonzero()
        # Only what a search needs is kept, not whole volumes for each of a hundred classes.
        self._candidates = edge.nonzero() if len(self._far_points) else self._far_points

    def largest(self) -> float:
        if len(self._far_points):
            return self._far.max().item()
        return self._near[-1][0] if self._near else 0.0

    def total(self) -> float:
        far = self._far.sum().item() if len(self._far_points) else 0.0
        return far + math.fsum(distance * count for distance, count in self._near)

    def percentile(self, percent: int) -> float:
        """Interpolated linearly between ranks, as NumPy does by default."""
        rank, remainder = divmod((self.size - 1) * percent, 100)
        lower = self._nth_largest(self.size - rank)
        upper = self._nth_largest(self.size - rank - 1) if remainder else lower
        return lower + (upper - lower) * remainder / 100

    def _nth_largest(self, n: int) -> float:
        n -= len(self._far_points)
        if n <= 0:
            return self._far.kthvalue(1 - n).values.item()
        for distance, count in reversed(self._near):
            n -= count
            if n <= 0:
                return distance
        return 0.0

    @cached_property
    def _far(self) -> Tensor:
        points, candidates = self._far_points, self._candidates
        scale = points.new_tensor(self._spacing, dtype=torch.float64)
        if not self._isotropic:
            return nearest(points * scale, candidates * scale).distance
        index = nearest(points.float(), candidates.float()).index  # whole numbers fit float32
        return torch.linalg.vector_norm((points - candidates.index_select(0, index)) * scale, dim=1)
