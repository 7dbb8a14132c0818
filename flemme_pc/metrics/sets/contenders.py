"""The EMD matrix for generation scores, solving only the pairs that could change a score.

The scores depend only on each cloud's nearest clouds. Every pair has a lower and an upper bound on its EMD,
and is a contender while those leave open that it is such a nearest pair. Contenders are solved to ever finer
tolerances until each is ruled out or exact.
"""

import torch
from torch import Tensor

from flemme_pc.metrics.sets.slices import emd_lower_bounds
from flemme_pc.metrics.sets.work import Work

# How precisely a pair has been solved so far.
_UNSOLVED, _LOOSE, _FINE, _EXACT = range(4)
# A loose auction takes a third of the time of an exact one, and rules out most pairs.
_TOLERANCES = {_LOOSE: 0.1, _FINE: 2e-3, _EXACT: 0.0}
# If this many solved pairs of one cloud still contend, they lie close together, as they do for an untrained
# generator. A fine auction then separates them for less than an exact one costs.
_CROWD = 3


def emd_upper_bounds(work: Work, rtol: float) -> Tensor:
    """A matrix over all clouds, the generated ones first, which gives the same scores as the exact one."""
    lower = work.largest(emd_lower_bounds(work.clouds)).fill_diagonal_(torch.inf)
    upper = torch.full_like(lower, torch.inf)
    reached = torch.full_like(lower, _UNSOLVED, dtype=torch.int8)
    generated, originals = work.clouds.counts[0], work.clouds.first_copies()
    per_cloud = 0
    while (is_open := _contenders(lower, upper, generated, rtol) & (reached < _EXACT)).any():
        work.expect(int((is_open | is_open.T).sum()) // 2)
        # Early rounds solve few pairs, as each result rules out others. Later ones solve more, to end soon.
        per_cloud += 1
        by_set = (matrix.tensor_split([generated], dim=1) for matrix in (lower, is_open, reached))
        wanted = torch.cat([_next_stages(per_cloud, *part) for part in zip(*by_set, strict=True)], dim=1)
        wanted = torch.maximum(wanted, wanted.T).triu_()
        for stage, tolerance in _TOLERANCES.items():
            i, j = (wanted == stage).nonzero().T
            # No tolerance separates copies of one cloud, so the pairs that they repeat are solved once.
            distinct, copies = (originals[i] * len(lower) + originals[j]).unique(return_inverse=True)
            solved = work.certify_emd(max(tolerance, rtol), distinct // len(lower), distinct % len(lower))
            upper[i, j] = upper[j, i] = solved.cost[copies]
            lower[i, j] = lower[j, i] = torch.maximum(lower[i, j], solved.lower_bound[copies])
            reached[i, j] = reached[j, i] = _EXACT if tolerance <= rtol else stage
    return upper


def _contenders(lower: Tensor, upper: Tensor, generated: int, rtol: float) -> Tensor:
    """Row k marks the pairs that must be known better before cloud k's part in the scores is certain."""
    is_contender = torch.empty_like(lower, dtype=torch.bool)
    generated_rows, reference_rows = slice(generated), slice(generated, None)
    # A pair whose lower bound comes this close to another's upper bound may tie with it in the exact matrix.
    margin = 1 + 4 * max(rtol, 1e-6)
    for own, other in ((generated_rows, reference_rows), (reference_rows, generated_rows)):
        own_best, other_best = (upper[own, side].amin(1, keepdim=True) * margin for side in (own, other))
        best = torch.minimum(own_best, other_best)
        within, across = lower[own, own] <= best, lower[own, other] <= other_best
        # 1-NNA asks only which set holds the nearest cloud. That is undecided while both sets may.
        is_undecided = within.any(1, keepdim=True) & (lower[own, other] <= best).any(1, keepdim=True)
        is_contender[own, own] = within & is_undecided
        # MMD needs a reference's distance to the other set. Of a generated cloud, COV needs only to know
        # which reference is nearest, so a sole candidate with a finite bound is not solved further.
        if own is generated_rows:
            across &= is_undecided | (across.sum(1, keepdim=True) > 1) | other_best.isinf()
        is_contender[own, other] = across
    return is_contender.fill_diagonal_(False)


def _next_stages(count: int, lower: Tensor, is_open: Tensor, reached: Tensor) -> Tensor:
    """The stage to solve next for the `count` open pairs of lowest bound in each row, and 0 for the rest."""
    bounds = lower.masked_fill(~is_open, torch.inf)
    # Ties are all taken, so that every rank chooses alike.
    is_chosen = is_open & (bounds <= bounds.topk(min(count, bounds.shape[1]), largest=False).values[:, -1:])
    is_crowded = (is_open & (reached > _UNSOLVED)).sum(1, keepdim=True) >= _CROWD
    stages = torch.full_like(reached, _EXACT).masked_fill_(reached == _UNSOLVED, _LOOSE)
    return stages.masked_fill_(is_crowded & (reached < _FINE), _FINE) * is_chosen
