"""Exact distances from the pixels of a class in one label map to the nearest of that class in another.

Seen from outside a class, its nearest pixel is on its boundary, so only boundaries are searched.
"""

import math
from functools import partial

import torch
from torch import Tensor

from flemme_pc.distances.chamfer import nearest
from flemme_pc.images.layout import memory_order
from flemme_pc.metrics.images.distance_statistics import Distances
from flemme_pc.ops.clouds import MAX_POINTS

Spacing = tuple[float, ...]
BothWays = tuple[Distances, Distances]

# A sweep is a distance transform that reaches this many pixels, as far as most errors of a fair prediction.
_REACH = 7
_OUT_OF_REACH = (_REACH + 1) ** 2
# A sweep takes about as long per this many pixels as the search takes per point.
_PIXELS_PER_POINT = 100
# Below this many pixels, cropping and sweeping cost more in calls than they save.
_SMALL = 1 << 16
_POINTS_PER_SEARCH = 1 << 19  # a search takes about 100 bytes a point


def class_distances(
    x: Tensor, y: Tensor, sizes: dict[int, tuple[int, int]], spacing: Spacing, solid: bool
) -> dict[int, BothWays]:
    """From x to y and back, for each class: between all its pixels if `solid`, or else its boundaries.

    Args:
        sizes: by class, in ascending order, its number of pixels in x and in y. Neither is 0.
    """
    order = memory_order(x)
    x, y = x.permute(order).contiguous(), y.permute(order).contiguous()
    spacing = tuple(spacing[axis] for axis in order)
    if _worth_one_search(x, len(sizes), spacing):
        return dict(zip(sizes, _all_classes(x, y, sizes, spacing, solid), strict=True))
    return {label: _one_class(x == label, y == label, spacing, solid) for label in sizes}


def _worth_one_search(labels: Tensor, classes: int, spacing: Spacing) -> bool:
    """Whether one search of all classes beats a sweep for each: for many classes with short boundaries."""
    if classes <= 2 or labels.numel() <= _SMALL or len(set(spacing)) > 1:
        return classes > 2
    line = labels.view(-1)
    return classes * len(line) > _PIXELS_PER_POINT * int((line[1:] != line[:-1]).count_nonzero())


def _one_class(x: Tensor, y: Tensor, spacing: Spacing, solid: bool) -> BothWays:
    """Several passes over two boolean masks, which spare the search most of its work."""
    if x.numel() > _SMALL:
        x, y = _crop(x, y)
    # An empty margin lets a step along any axis be a shift of the flat memory, which vectorises in full.
    x, y = (torch.constant_pad_nd(mask, (1, _REACH - 1) * x.ndim) for mask in (x, y))
    x_edge, y_edge = _mask_boundary(x), _mask_boundary(y)
    if not solid:
        x, y = x_edge, y_edge
    return _sweep_and_search(x, y, y_edge, spacing), _sweep_and_search(y, x, x_edge, spacing)


def _all_classes(
    x: Tensor, y: Tensor, sizes: dict[int, tuple[int, int]], spacing: Spacing, solid: bool
) -> list[BothWays]:
    """One search each way, however many classes the two contiguous maps have."""
    ids, differ = x.new_tensor(list(sizes), dtype=torch.int64), x != y
    axis, gap = spacing.index(max(spacing)), 2 * sum(x.shape)

    def set_apart(labels: Tensor, chosen: Tensor) -> tuple[Tensor, list[int]]:
        """The chosen pixels, class by class, each class moved so far that it finds only its own."""
        index = chosen.view(-1).nonzero().view(-1)
        values = labels.view(-1).index_select(0, index).long()
        ranks = torch.searchsorted(ids, values).clamp_(max=len(ids) - 1)
        ranks, order = ranks.masked_fill_(ids.index_select(0, ranks) != values, len(ids)).sort()
        counts = ranks.bincount(minlength=len(ids)).tolist()[: len(ids)]
        points = _coordinates(index.index_select(0, order[: sum(counts)]), labels)
        points[:, axis].add_(ranks[: len(points)], alpha=gap)
        return points, counts

    edges = _label_boundaries(x), _label_boundaries(y)
    outlines = set_apart(x, edges[0]), set_apart(y, edges[1])

    def one_way(labels: Tensor, source: int, target: int) -> list[Distances]:
        points, counts = set_apart(labels, differ if solid else edges[source] & (differ | ~edges[target]))
        far = _search(points, outlines[target][0], spacing, gap * len(ids)).split(counts)
        totals = [size[source] for size in sizes.values()] if solid else outlines[source][1]
        return [Distances(total, [], len(part), part.detach) for total, part in zip(totals, far, strict=True)]

    return list(zip(one_way(x, 0, 1), one_way(y, 1, 0), strict=True))


def _crop(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    occupied, box = (x | y).view(torch.uint8), []
    for _ in range(x.ndim):
        filled = occupied.reshape(len(occupied), -1).amax(1).nonzero()
        box.append(slice(int(filled[0]), int(filled[-1]) + 1))
        occupied = occupied[box[-1]].amax(0)
    return x[tuple(box)], y[tuple(box)]


def _mask_boundary(mask: Tensor) -> Tensor:
    """The pixels that have a face on the background, of a mask with an empty margin."""
    line, margin = mask.view(-1), mask.stride(0)
    length = line.numel() - 2 * margin
    interior = torch.ones_like(line)
    inner = interior[margin:-margin]
    for stride in mask.stride():
        inner &= line[margin - stride : margin - stride + length]
        inner &= line[margin + stride : margin + stride + length]
    return _within_limit((line > interior).view(mask.shape))


def _label_boundaries(labels: Tensor) -> Tensor:
    """The pixels that have a face on another label or on the image's border."""
    edges = labels.new_zeros(labels.shape, dtype=torch.bool)
    for axis in range(labels.ndim):
        values, marks = labels.movedim(axis, 0), edges.movedim(axis, 0)
        differ = values[1:] != values[:-1]
        marks[1:].bitwise_or_(differ)
        marks[:-1].bitwise_or_(differ)
        marks[0] = marks[-1] = True
    return _within_limit(edges)


def _within_limit(boundary: Tensor) -> Tensor:
    """Refuses while a pixel is still one byte; its coordinates would take 24."""
    if boundary.numel() > MAX_POINTS and (count := int(boundary.count_nonzero())) > MAX_POINTS:
        raise ValueError(f"a label map may have at most {MAX_POINTS:,} boundary pixels, got {count:,}")
    return boundary


def _sweep_and_search(source: Tensor, target: Tensor, edge: Tensor, spacing: Spacing) -> Distances:
    """Pixels inside the target are only counted. A sweep settles those close to its `edge`."""
    outside, near = source > target, []
    if len(set(spacing)) == 1 and _worth_sweeping(outside, edge):
        index = outside.view(-1).nonzero().view(-1)
        squared = _sweep(edge).index_select(0, index)
        counts = squared.bincount().tolist()[:_OUT_OF_REACH]
        near = [(math.sqrt(value) * spacing[0], count) for value, count in enumerate(counts) if count]
        points = _coordinates(index[squared == _OUT_OF_REACH], edge)
    else:
        points = outside.nonzero()
    # Only what a search needs is kept, not whole volumes for each class.
    search = partial(_search, points, edge.nonzero() if len(points) else points, spacing, max(edge.shape))
    return Distances(int(source.count_nonzero()), near, len(points), search)


def _worth_sweeping(outside: Tensor, edge: Tensor) -> bool:
    return edge.numel() > _SMALL and edge.numel() < _PIXELS_PER_POINT * int((outside | edge).count_nonzero())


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


def _coordinates(index: Tensor, image: Tensor) -> Tensor:
    columns = []
    for side in image.shape[:0:-1]:
        outer = index // side
        columns.append(index.sub(outer, alpha=side))
        index = outer
    return torch.stack([index, *reversed(columns)], 1)


def _search(points: Tensor, candidates: Tensor, spacing: Spacing, extent: int) -> Tensor:
    """The float64 distance from each point to its nearest candidate. Coordinates are below `extent`."""
    if not len(points):
        return points.new_zeros(0, dtype=torch.float64)
    scale = points.new_tensor([size / max(spacing) for size in spacing], dtype=torch.float64)
    fits_float32 = len(set(spacing)) == 1 and extent <= 2**24

    def placed(pixels: Tensor) -> Tensor:
        return pixels.float() if fits_float32 else pixels * scale

    targets, distances = placed(candidates), []
    for part in points.split(max(_POINTS_PER_SEARCH, len(candidates))):
        offsets = part - candidates.index_select(0, nearest(placed(part), targets).index)
        distances.append(torch.linalg.vector_norm(offsets * scale, dim=1))
    return torch.cat(distances).mul_(max(spacing))
