"""The CPU's auction between points of different masses."""

import pytest
import torch
from point_oracles import check_emd, random_pair


@pytest.mark.parametrize("m", [400, 301])
@pytest.mark.parametrize("squared", [False, True])
def test_points_heaped_on_a_few_spots_are_dealt_out_again(instruction_set, m, squared):
    x, y = random_pair(400, m)
    x[:200], y[::3], y[1:90:3] = 0.5, 0.5, y[1].clone()
    check_emd(x, y, squared=squared, rtol=1e-6)


@pytest.mark.parametrize("iters", range(1, 9))
def test_a_budget_that_ends_among_the_exchanges_leaves_a_true_bound(iters):
    for seed in range(8):
        check_emd(*random_pair(356, 99, dtype=torch.float64, seed=seed), iters=iters, eps=0, converged=None)


@pytest.mark.parametrize("seed", range(4))
def test_unequal_clouds_with_heavy_tails_converge(seed):
    generator = torch.Generator().manual_seed(seed)
    y = torch.empty(563, 3).cauchy_(generator=generator)
    y[0] *= 1e4
    check_emd(y[:558] + 1e-3, y, squared=True)
