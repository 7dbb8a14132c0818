"""A baseline in plain torch: the fixed-ε auction that most point-cloud code uses for EMD.

It shows that method's bias, and says nothing of the speed of any CUDA implementation of it.
"""

import torch
from torch import Tensor

from .contender import partners


def fixed_auction_emd(x: Tensor, y: Tensor, *, eps: float, rounds: int) -> Tensor:
    """The (B,) mean distance to the chosen targets, which several points may share."""
    costs = torch.cdist(x.detach(), y, compute_mode="donot_use_mm_for_euclid_dist")
    return (x - partners(y, _choose_targets(costs, eps, rounds))).norm(dim=2).mean(1)


def _choose_targets(costs: Tensor, eps: float, rounds: int) -> Tensor:
    """Points and targets are numbered across the batch, so that one round serves every pair."""
    batch, n, _ = costs.shape
    costs = costs.flatten(0, 1)
    prices = costs.new_zeros(batch * n)
    owner = torch.full((batch * n,), -1, device=costs.device)
    choice = torch.zeros_like(owner)
    for _ in range(rounds):
        holds_target = owner[choice] == torch.arange(batch * n, device=costs.device)
        bidders = (~holds_target).nonzero()[:, 0]
        if not len(bidders):
            break
        pair = bidders // n
        best_two, targets = (costs[bidders] + prices.view(batch, n)[pair]).topk(2, largest=False)
        wanted = pair * n + targets[:, 0]
        bids = prices[wanted] + (best_two[:, 1] - best_two[:, 0]) + eps
        prices.scatter_reduce_(0, wanted, bids, "amax")
        won = bids == prices[wanted]
        owner[wanted[won]] = bidders[won]
        choice[bidders] = wanted  # whoever is left at the end keeps the target of its last bid
    return (choice % n).view(batch, n)
