"""Finds each cloud's nearest by EMD, solving only the pairs that could change a generation score."""

import torch
from torch import Tensor

from flemme_pc.metrics.point_cloud import EMD
from flemme_pc.metrics.sets.slices import emd_lower_bounds
from flemme_pc.metrics.sets.work import Work

# A third of the time of an exact solution. A looser pass drops too few pairs, and a second does not pay.
_LOOSE = EMD(rtol=0.1)
_MOST_PER_CLOUD = 8


def contested_matrix(work: Work, metric: EMD) -> Tensor:
    """Upper bounds on the EMD among generated and reference clouds, which give the exact matrix's scores.

    Every pair has an interval that holds its EMD. Each round tightens those that begin lowest among each
    cloud's contenders, until the scores no longer depend on where in the intervals the values lie.
    """
    stages = [_LOOSE, metric] if metric.rtol < _LOOSE.rtol else [metric]
    lower = work.largest(emd_lower_bounds(work.clouds)).fill_diagonal_(torch.inf)
    upper = torch.full_like(lower, torch.inf)
    stage = torch.zeros_like(lower, dtype=torch.int8)
    generated = work.clouds.counts[0]
    per_cloud = 1
    while True:
        is_open = _contenders(lower, upper, generated, metric.rtol) & (stage < len(stages))
        if not is_open.any():
            return upper
        work.expect(int((is_open | is_open.T).sum()) // 2)
        bounds = lower.masked_fill(~is_open, torch.inf).tensor_split([generated], dim=1)
        chosen = is_open & torch.cat([_is_lowest(within_set, per_cloud) for within_set in bounds], 1)
        i, j = (chosen | chosen.T).triu_().nonzero().T
        reached = stage[i, j]
        for number in reached.unique().tolist():
            a, b = i[reached == number], j[reached == number]
            cost, bound = work.emd(stages[number], a, b)
            upper[a, b] = upper[b, a] = cost
            lower[a, b] = lower[b, a] = torch.maximum(lower[a, b], bound)
        stage[i, j] = stage[j, i] = reached + 1
        per_cloud = min(per_cloud + 1, _MOST_PER_CLOUD)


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


def _is_lowest(bounds: Tensor, count: int) -> Tensor:
    """Marks each row's `count` lowest. Ties are all taken, so that every rank chooses alike."""
    return bounds <= bounds.topk(min(count, bounds.shape[1]), largest=False).values[:, -1:]
