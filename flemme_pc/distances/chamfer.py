"""Nearest neighbours and the Chamfer distance."""

from typing import NamedTuple

from torch import Tensor

from flemme_pc import ops
from flemme_pc.common.options import check_flag
from flemme_pc.distances import costs
from flemme_pc.ops.clouds import Pairs, as_pairs, unbatch_like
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
    return unbatch_like(x, solve(as_pairs(x, y, x_lengths, y_lengths), squared, norm, direction))


def solve(pairs: Pairs, squared: bool, norm: int, direction: str) -> Tensor:
    """The (B,) distances, from checked arguments."""
    plain = costs.is_plain(pairs.x, pairs.y)
    return costs.mean_cost(pairs, _cost(norm, squared), _search(pairs, norm, direction, plain), plain)


def check_options(squared: bool, norm: int, direction: str) -> None:
    check_flag(squared, "squared")
    if norm not in (1, 2) or isinstance(norm, bool):
        raise ValueError(f"norm must be 1 or 2, got {norm!r}")
    if direction not in _DIRECTIONS:
        raise ValueError(f"direction must be one of {_DIRECTIONS}, got {direction!r}")


def _cost(norm: int, squared: bool) -> int:
    return costs.MANHATTAN if norm == 1 else costs.SQUARED if squared else costs.EUCLIDEAN


def _search(pairs: Pairs, norm: int, direction: str, plain: bool) -> tuple[Tensor | None, Tensor | None]:
    x_to_y, y_to_x = direction != "y_to_x", direction != "x_to_y"
    search, clouds = (ops.nearest_kernel, pairs) if plain else (ops.nearest, pairs.detached())
    to_y, to_x = search(*clouds, norm == 1, x_to_y, y_to_x)
    return to_y if x_to_y else None, to_x if y_to_x else None


def _neighbors(
    x: Tensor, y: Tensor, norm: int, direction: str, x_lengths: Lengths, y_lengths: Lengths
) -> list[Neighbors]:
    check_options(False, norm, direction)
    pairs = as_pairs(x, y, x_lengths, y_lengths)
    plain = costs.is_plain(pairs.x, pairs.y)
    found = _search(pairs, norm, direction, plain)
    distances = costs.partner_costs(pairs, _cost(norm, False), found, plain)
    indices = [index for index in found if index is not None]
    return [
        Neighbors(unbatch_like(x, d), unbatch_like(x, i)) for d, i in zip(distances, indices, strict=True)
    ]
