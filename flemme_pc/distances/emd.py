"""The earth mover's distance, by auction, with a certificate."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc import ops
from flemme_pc.common.options import check_flag, check_not_negative
from flemme_pc.distances import costs
from flemme_pc.ops.clouds import Pairs, as_pairs, unbatch_like
from flemme_pc.ops.lengths import Lengths
from flemme_pc.ops.notices import CONVERGED


class Plan(NamedTuple):
    """A sparse plan: entry k moves `mass[k]` from point `source[k]` of x to point `target[k]` of y.

    The masses sum to 1. Unused entries are -1, -1 and 0.
    """

    source: Tensor
    target: Tensor
    mass: Tensor


class Matching(NamedTuple):
    """A feasible plan and its certificate: lower_bound ≤ true EMD ≤ cost, up to rounding.

    Attributes:
        index: (B, N) the target of each x's largest share; a permutation for equal sizes.
        cost: (B,) the plan's mean cost, with gradients.
        lower_bound: (B,) proved by the auction's prices.
        converged: (B,) whether cost − lower_bound is within rtol · cost, or is rounding.
        plan: (B, K) sources, targets and masses.
    """

    index: Tensor  # type: ignore[assignment]  # hides tuple.index
    cost: Tensor
    lower_bound: Tensor
    converged: Tensor
    plan: Plan


class Options(NamedTuple):
    """In the operator's order. A gap below `floor`, a share of the pair's extent, counts as rounding."""

    squared: bool
    rtol: float
    floor: float
    eps: float
    iters: int | None


def checked_options(squared: bool, rtol: float, eps: float, iters: int | None) -> Options:
    squared = check_flag(squared, "squared")
    check_not_negative(rtol, "rtol")
    check_not_negative(eps, "eps")
    if iters is not None and (not isinstance(iters, (int, Integral)) or isinstance(iters, bool) or iters < 1):
        raise ValueError(f"iters must be a positive integer or None, got {iters!r}")
    return Options(squared, float(rtol), 1e-8, float(eps), None if iters is None else min(int(iters), 2**62))


def earth_movers_distance(
    x: Tensor,
    y: Tensor,
    *,
    squared: bool = False,
    rtol: float = 1e-2,
    eps: float = 1e-8,
    iters: int | None = 500,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
) -> Tensor:
    """The least mean distance over which x can be moved onto y, each being a uniform distribution.

    The value is that of a feasible plan, proved to be within `rtol` of the least; otherwise it warns once.

    Args:
        x: (B, N, D) predictions, giving (B,); or (N, D), giving a scalar.
        y: (B, M, D) or (M, D) targets.
        squared: minimise and report the squared distance.
        rtol: the relative error to certify.
        eps: the smallest bid increment, as a share of the diagonal of the pair's bounding box.
        iters: the budget, in bids per point; None for no limit.
        x_lengths: (B,) how many points of each padded cloud count.
        y_lengths: the same for y.

    Example:
        >>> earth_movers_distance(torch.tensor([[0.0], [4.0]]), torch.tensor([[5.0], [2.0]]))
        tensor(1.5000)
    """
    options = checked_options(squared, rtol, eps, iters)
    return unbatch_like(x, solve(as_pairs(x, y, x_lengths, y_lengths), options, warn=True)[0])


def match(
    x: Tensor,
    y: Tensor,
    *,
    squared: bool = False,
    rtol: float = 1e-2,
    eps: float = 1e-8,
    iters: int | None = 500,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
) -> Matching:
    """`earth_movers_distance` with its plan and certificate. It never warns: read `converged`.

    Example:
        >>> matching = match(torch.tensor([[0.0], [4.0]]), torch.tensor([[5.0], [2.0]]))
        >>> matching.index, matching.converged
        (tensor([1, 0]), tensor(True))
    """
    options = checked_options(squared, rtol, eps, iters)
    pairs = as_pairs(x, y, x_lengths, y_lengths)
    cost, (index, lower_bound, verdict, *plan) = solve(pairs, options, warn=False)
    if not ops.may_split_mass(*pairs):
        is_used, n = index >= 0, index.shape[1]
        plan = [
            torch.where(is_used, torch.arange(n, device=index.device), -1),
            index,
            is_used.to(cost.dtype) / n,
        ]
    # The cost is summed anew in the clouds' dtype, and may round to just below the bound.
    lower_bound = torch.minimum(lower_bound, cost.detach())
    return Matching(
        unbatch_like(x, index),
        unbatch_like(x, cost),
        unbatch_like(x, lower_bound),
        unbatch_like(x, verdict == CONVERGED),
        Plan(*[unbatch_like(x, part) for part in plan]),
    )


def solve(pairs: Pairs, options: Options, *, warn: bool) -> tuple[Tensor, Sequence[Tensor]]:
    """The (B,) cost, with gradients, and the operator's outputs."""
    plain = costs.is_plain(pairs.x, pairs.y)
    auction, clouds = (ops.auction_kernel, pairs) if plain else (ops.auction, pairs.detached())
    outputs = auction(*(*clouds, *options, warn))
    index, _, _, source, target, mass = outputs
    cost = costs.SQUARED if options.squared else costs.EUCLIDEAN
    if not ops.may_split_mass(*pairs):
        return costs.mean_cost(pairs, cost, (index, None), plain), outputs
    x, y = costs.cleaned(pairs, index)
    return (mass * costs.cost_of(costs.take(x, source) - costs.take(y, target), cost)).sum(1), outputs
