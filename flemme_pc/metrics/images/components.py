"""Exact connected components: a union-find over the runs of a mask's rows."""

import itertools

import torch
from torch import Tensor

from flemme_pc.metrics.base import Array, as_tensor
from flemme_pc.metrics.images.label_maps import check_whole, computable

_RUNS_PER_STEP = 1 << 15  # The CPU takes this many runs at a time, so that their neighbours fit its cache.


def connected_components(mask: Array) -> Tensor:
    """Number the components of a mask's non-zero pixels from 1, in reading order; the rest is 0.

    Pixels that touch at a corner are connected: 8 neighbours in 2D, 26 in 3D.

    Example:
        >>> connected_components([[1, 0, 0, 1], [0, 1, 0, 1]]).tolist()
        [[1, 0, 0, 2], [0, 1, 0, 2]]
    """
    mask = as_tensor(mask, "mask")
    if mask.ndim not in (2, 3) or not mask.numel():
        raise ValueError(f"mask must be a 2D or 3D image, got shape {tuple(mask.shape)}")
    check_whole(mask, "mask")
    return label_each(computable(mask).bool().contiguous()[None])[0].contiguous()


def label_each(masks: Tensor) -> Tensor:
    """Label contiguous (B, ...) boolean masks in one pass; the numbering carries on from mask to mask."""
    # An empty layer before each axis keeps a step off one side from landing on the opposite one.
    padded = torch.constant_pad_nd(masks, (1, 0) * (masks.ndim - 1))
    line = padded.view(-1)
    is_edge = torch.cat([line[:1], line[1:] ^ line[:-1], line[-1:]])
    index_type = torch.int32 if line.numel() < 2**30 else torch.int64
    edges = is_edge.nonzero().view(-1).to(index_type)
    if not edges.numel():
        return torch.zeros_like(masks, dtype=index_type)
    # Edges alternate between a run's start and its end, so segment 2r + 1 is run r.
    segment = is_edge.cumsum(0, dtype=index_type)
    roots = _find_roots(_touching_runs(edges, segment, padded.stride()[1:-1]))
    is_root = roots == torch.arange(roots.numel(), device=roots.device)
    segment_labels = edges.new_zeros(edges.numel() + 1)
    segment_labels[1::2] = is_root.cumsum(0, dtype=index_type).index_select(0, roots)
    labels = segment_labels.index_select(0, segment[:-1]).view(padded.shape)
    return labels[(slice(None), *[slice(1, None)] * (masks.ndim - 1))]


def _take(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.view(-1)).view(index.shape)


def _touching_runs(edges: Tensor, segment: Tensor, strides: tuple[int, ...]) -> list[Tensor]:
    """For each run, the first run that it touches in each neighbouring row, or else itself, in pieces.

    The first is enough: of two runs that touch, at least one is the other's first.
    """
    steps = map(sum, itertools.product(*[(-stride, 0, stride) for stride in strides]))
    offsets = edges.new_tensor([[step] for step in steps if step])

    def segment_at(positions: Tensor) -> Tensor:
        return _take(segment, positions.clamp_(0, segment.numel() - 1))

    def neighbours(starts: Tensor, ends: Tensor, own: Tensor) -> Tensor:
        ended_before = segment_at(starts + (offsets - 1)).bitwise_right_shift_(1)
        started_by_end = segment_at(ends + offsets).add_(1).bitwise_right_shift_(1)
        return torch.where(ended_before < started_by_end, ended_before, own)

    own = torch.arange(edges.numel() // 2, dtype=edges.dtype, device=edges.device)
    runs = torch.stack([edges[::2], edges[1::2], own])
    return [neighbours(*piece) for piece in runs.split(_RUNS_PER_STEP if edges.is_cpu else len(own), 1)]


def _find_roots(pieces: list[Tensor]) -> Tensor:
    """The lowest node of each node's component, in a graph given as (degree, nodes) pieces of neighbours."""
    lowest = torch.cat([neighbours.amin(0) for neighbours in pieces])
    nodes = torch.arange(len(lowest), dtype=lowest.dtype, device=lowest.device)
    roots = _flatten_trees(lowest.minimum(nodes))
    if len(pieces) > 1:  # in a large noisy mask, this round spares most of the links listed below
        lowest = torch.cat([_take(roots, neighbours).amin(0) for neighbours in pieces])
        roots = _flatten_trees(roots.scatter_reduce(0, roots.long(), lowest, "amin"))
    links = []
    for neighbours, own in zip(pieces, roots.split(pieces[0].shape[1]), strict=True):
        across = _take(roots, neighbours)
        side, node = (across != own).nonzero(as_tuple=True)
        links.append((own[node], across[side, node]))
    first, second = map(torch.cat, zip(*links, strict=True))
    # Every root hooks under its lowest neighbour, which at least halves the trees in two rounds.
    while first.numel():
        roots.scatter_reduce_(0, torch.maximum(first, second).long(), torch.minimum(first, second), "amin")
        roots = _flatten_trees(roots)
        first, second = roots.index_select(0, first), roots.index_select(0, second)
        apart = (first != second).nonzero().view(-1)
        first, second = first.index_select(0, apart), second.index_select(0, apart)
    return roots


def _flatten_trees(parents: Tensor) -> Tensor:
    while not torch.equal(grandparents := parents.index_select(0, parents), parents):
        parents = grandparents.index_select(0, grandparents)
    return parents
