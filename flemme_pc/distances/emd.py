"""The earth mover's distance, by auction, with a certificate."""

from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc import ops
from flemme_pc.distances import costs
from flemme_pc.ops import Cost, Verdict
from flemme_pc.ops.clouds import Pairs, as_pairs, map_tensors, unbatch_like
from flemme_pc.ops.lengths import Lengths
from flemme_pc.ops.matching import Options, Solution, checked_options

# What the metrics use: no budget, so the auction ends only once it has certified its tolerance.
EXACT = Options(squared=False, rtol=1e-6, floor=1e-12, eps=0.0, iters=None)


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


class Certificate(NamedTuple):
    """(B,) values with lower_bound ≤ true EMD ≤ cost, and the auction's verdicts."""

    cost: Tensor
    lower_bound: Tensor
    verdict: Tensor

    def checked(self) -> "Certificate":
        if (failed := self.verdict == Verdict.UNFINISHED).any():
            low, high = self.lower_bound[failed][0].item(), self.cost[failed][0].item()
            raise ArithmeticError(f"EMD could only be placed within [{low}, {high}]")
        return self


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
    options = checked_options(squared=squared, rtol=rtol, eps=eps, iters=iters, warn=True)
    cost, _ = _solve(as_pairs(x, y, x_lengths, y_lengths), options)
    return unbatch_like(x, cost)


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
    options = checked_options(squared=squared, rtol=rtol, eps=eps, iters=iters)
    pairs = as_pairs(x, y, x_lengths, y_lengths)
    cost, solution = _solve(pairs, options)
    plan = Plan(solution.source, solution.target, solution.mass)
    if not ops.may_split_mass(pairs):
        is_used, n = solution.index >= 0, solution.index.shape[1]
        source = torch.where(is_used, torch.arange(n, device=is_used.device), -1)
        plan = Plan(source, solution.index, is_used.to(cost.dtype) / n)
    return Matching(
        index=unbatch_like(x, solution.index),
        cost=unbatch_like(x, cost),
        # The cost is summed anew in the clouds' dtype, and may round to just below the bound.
        lower_bound=unbatch_like(x, torch.minimum(solution.lower_bound, cost.detach())),
        converged=unbatch_like(x, solution.verdict == Verdict.CONVERGED.value),
        plan=Plan(*[unbatch_like(x, part) for part in plan]),
    )


def certify(pairs: Pairs, rtol: float) -> Certificate:
    """The EMD in float64, to `rtol` of its value or to 1e-12 of the pair's extent."""
    if pairs.x.is_mps:  # which has no float64
        pairs = map_tensors(Tensor.cpu, pairs)
    cost, solution = _solve(pairs._replace(x=pairs.x.double(), y=pairs.y.double()), EXACT._replace(rtol=rtol))
    return Certificate(cost, solution.lower_bound, solution.verdict)


def _solve(pairs: Pairs, options: Options) -> tuple[Tensor, Solution]:
    """The (B,) costs, with gradients, and the solution that they are computed from."""
    solution = ops.auction(pairs, options)
    cost = Cost.SQUARED if options.squared else Cost.EUCLIDEAN
    if not ops.may_split_mass(pairs):
        return costs.mean_cost(pairs, ops.Partners(to_y=solution.index, to_x=None), cost), solution
    x, y = costs.cleaned(pairs, solution.index)
    moves = costs.take(x, solution.source) - costs.take(y, solution.target)
    return (solution.mass * costs.cost_of(moves, cost)).sum(1), solution
