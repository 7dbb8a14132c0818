"""Finds each cloud's nearest by EMD, solving only the pairs that could change a generation score."""

import torch
from torch import Tensor

from flemme_pc.metrics.clouds.base import EMD
from flemme_pc.metrics.sets.slices import emd_lower_bounds
from flemme_pc.metrics.sets.work import Work

# Most pairs that reach an auction are dropped after a loose one, which takes a third of an exact one's time.
# Where a crowd of a cloud's pairs outlasts that, as an untrained generator's do, its pairs get a fine one.
_TOLERANCES = (0.1, 2e-3)
_LOOSE, _FINE, _EXACT = 1, 2, 3
_CROWD = 3


def contested_matrix(work: Work, metric: EMD) -> Tensor:
    """Upper bounds on the EMD among generated and reference clouds, which give the exact matrix's scores.

    Every pair has an interval that holds its EMD. Each round tightens those that begin lowest among each
    cloud's contenders, until the scores no longer depend on where in the intervals the values lie.
    """
    solvers = [*(EMD(max(rtol, metric.rtol)) for rtol in _TOLERANCES), metric]
    lower = work.largest(emd_lower_bounds(work.clouds)).fill_diagonal_(torch.inf)
    upper = torch.full_like(lower, torch.inf)
    reached = torch.zeros_like(lower, dtype=torch.int8)
    generated, originals = work.clouds.counts[0], work.clouds.first_copies()
    per_cloud = 0
    while (is_open := _contenders(lower, upper, generated, metric.rtol) & (reached < _EXACT)).any():
        work.expect(int((is_open | is_open.T).sum()) // 2)
        per_cloud += 1  # few at first, as each result rules others out; then more, to keep the rounds few
        by_set = (matrix.tensor_split([generated], dim=1) for matrix in (lower, is_open, reached))
        wanted = torch.cat([_next_stages(per_cloud, *part) for part in zip(*by_set, strict=True)], dim=1)
        wanted = torch.maximum(wanted, wanted.T).triu_()
        for stage, solver in enumerate(solvers, _LOOSE):
            i, j = (wanted == stage).nonzero().T
            # A collapsed generator repeats its clouds, whose pairs tie at every tolerance.
            distinct, copies = (originals[i] * len(lower) + originals[j]).unique(return_inverse=True)
            solved = work.emd(solver, distinct // len(lower), distinct % len(lower))
            cost, bound = (values[copies] for values in solved)
            upper[i, j] = upper[j, i] = cost
            lower[i, j] = lower[j, i] = torch.maximum(lower[i, j], bound)
            reached[i, j] = reached[j, i] = _EXACT if solver.rtol == metric.rtol else stage
    return upper


def _contenders(lower: Tensor, upper: Tensor, generated: int, rtol: float) -> Tensor:
    """In each row, the pairs whose exact value that cloud's part in the scores may depend on."""
    is_contender = torch.empty_like(lower, dtype=torch.bool)
    first, second = slice(generated), slice(generated, None)
    # A pair whose bound comes this close to another's cost may tie with it in the exact matrix.
    margin = 1 + 4 * max(rtol, 1e-6)
    for own, other in ((first, second), (second, first)):
        own_best, other_best = (upper[own, side].amin(1, keepdim=True) * margin for side in (own, other))
        best = torch.minimum(own_best, other_best)
        within, across = lower[own, own] <= best, lower[own, other] <= other_best
        # 1-NNA asks only which set is nearer, COV which reference is nearest, and MMD for the distance.
        is_undecided = within.any(1, keepdim=True) & (lower[own, other] <= best).any(1, keepdim=True)
        is_contender[own, own] = within & is_undecided
        if own is first:
            across &= is_undecided | (across.sum(1, keepdim=True) > 1) | other_best.isinf()
        is_contender[own, other] = across
    return is_contender.fill_diagonal_(False)


def _next_stages(count: int, lower: Tensor, is_open: Tensor, reached: Tensor) -> Tensor:
    """For the `count` open pairs of lowest bound in each row, the stage to solve next; otherwise 0."""
    bounds = lower.masked_fill(~is_open, torch.inf)
    # Ties are all taken, so that every rank chooses alike.
    is_chosen = is_open & (bounds <= bounds.topk(min(count, bounds.shape[1]), largest=False).values[:, -1:])
    is_crowded = (is_open & (reached > 0)).sum(1, keepdim=True) >= _CROWD
    stages = torch.full_like(reached, _EXACT).masked_fill_(reached == 0, _LOOSE)
    return stages.masked_fill_(is_crowded & (reached < _FINE), _FINE) * is_chosen
