"""Nearest neighbours and the Chamfer distance."""

from typing import NamedTuple

from torch import Tensor

from flemme_pc import ops
from flemme_pc.common.options import check_flag
from flemme_pc.distances import costs
from flemme_pc.ops import Cost
from flemme_pc.ops.clouds import Pairs, Selection, as_pairs, unbatch_like
from flemme_pc.ops.lengths import Lengths

_DIRECTIONS = ("bi", "x_to_y", "y_to_x")


class Neighbors(NamedTuple):
    """For each point of x, the unsquared distance to its nearest point of y, and that point's index."""

    distance: Tensor
    index: Tensor  # type: ignore[assignment]  # hides tuple.index


def nearest(
    x: Tensor, y: Tensor, *, norm: int = 2, x_lengths: Lengths = None, y_lengths: Lengths = None
) -> Neighbors:
    """The exact nearest point of y for each point of x; ties go to the lowest index.

    Args:
        x: (B, N, D) or (N, D).
        y: (B, M, D) or (M, D).
        norm: 2 for the Euclidean distance, 1 for the Manhattan distance.
        x_lengths: (B,) how many points of each padded cloud count. Padding gets distance 0 and index -1.
        y_lengths: the same for y.

    Example:
        >>> import torch
        >>> nearest(torch.tensor([[0.0, 0], [5, 0]]), torch.tensor([[5.0, 1], [0, 2]]))
        Neighbors(distance=tensor([2., 1.]), index=tensor([1, 0]))
    """
    return _neighbors(x, y, norm, "x_to_y", x_lengths, y_lengths)[0]


def nearest_both_ways(
    x: Tensor, y: Tensor, *, norm: int = 2, x_lengths: Lengths = None, y_lengths: Lengths = None
) -> tuple[Neighbors, Neighbors]:
    """`nearest(x, y)` and `nearest(y, x)` from one search, which prepares each cloud once."""
    to_y, to_x = _neighbors(x, y, norm, "bi", x_lengths, y_lengths)
    return to_y, to_x


def chamfer_distance(
    x: Tensor,
    y: Tensor,
    *,
    squared: bool = True,
    norm: int = 2,
    direction: str = "bi",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
) -> Tensor:
    """(mean a² + mean b²) / 2, where a is each x's distance to its nearest y, and b the reverse.

    Args:
        x: (B, N, D) predictions, giving (B,); or (N, D), giving a scalar.
        y: (B, M, D) or (M, D) targets.
        squared: False averages the distances themselves.
        norm: 1 searches and measures in the Manhattan norm, which is never squared.
        direction: "x_to_y" is mean a² alone, and "y_to_x" mean b².
        x_lengths: (B,) how many points of each padded cloud count.
        y_lengths: the same for y.

    Example:
        >>> import torch
        >>> chamfer_distance(torch.tensor([[0.0, 0]]), torch.tensor([[0.0, 1], [0, 3]]))
        tensor(3.)
    """
    check_options(squared, norm, direction)
    pairs = as_pairs(x, y, x_lengths, y_lengths)
    return unbatch_like(x, costs.mean_cost(pairs, search(pairs, norm, direction), cost_for(norm, squared)))


def neighbors(pairs: Pairs, partners: ops.Partners, norm: int) -> list[Neighbors]:
    """For each direction that was searched."""
    distances = costs.partner_costs(pairs, partners, cost_for(norm, False))
    return [Neighbors(*each) for each in zip(distances, partners.given(), strict=True)]


def neighbors_of_selection(pairs: Pairs, norm: int, selection: Selection) -> list[Neighbors]:
    """`neighbors` of the selected pairs. Where torch need not follow, no cloud is copied or sorted twice."""
    if pairs.needs_gradient() or not ops.are_ordinary(*pairs):
        copies = selection.copy_from(pairs)
        return neighbors(copies, search(copies, norm, "bi"), norm)
    partners = ops.nearest_of_selection(pairs, norm == 1, selection)
    distances = ops.partner_costs(pairs, partners, cost_for(norm, False), **selection._asdict())
    return [Neighbors(*each) for each in zip(distances, partners.given(), strict=True)]


def check_options(squared: bool, norm: int, direction: str) -> None:
    check_flag(squared, "squared")
    if norm not in (1, 2) or isinstance(norm, bool):
        raise ValueError(f"norm must be 1 or 2, got {norm!r}")
    if direction not in _DIRECTIONS:
        raise ValueError(f"direction must be one of {_DIRECTIONS}, got {direction!r}")


def cost_for(norm: int, squared: bool) -> Cost:
    return Cost.MANHATTAN if norm == 1 else Cost.SQUARED if squared else Cost.EUCLIDEAN


def search(pairs: Pairs, norm: int, direction: str) -> ops.Partners:
    x_to_y, y_to_x = direction != "y_to_x", direction != "x_to_y"
    return ops.nearest(pairs, ops.SearchOptions(manhattan=norm == 1, x_to_y=x_to_y, y_to_x=y_to_x))


def _neighbors(
    x: Tensor, y: Tensor, norm: int, direction: str, x_lengths: Lengths, y_lengths: Lengths
) -> list[Neighbors]:
    check_options(False, norm, direction)
    pairs = as_pairs(x, y, x_lengths, y_lengths)
    found = neighbors(pairs, search(pairs, norm, direction), norm)
    return [Neighbors(unbatch_like(x, each.distance), unbatch_like(x, each.index)) for each in found]
