"""Costs between points and their partners, given as indices, with gradients."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from flemme_pc import ops
from flemme_pc.ops import Cost, Partners
from flemme_pc.ops.clouds import Pairs


class _Direction(NamedTuple):
    """From each point of `source`, which has these lengths, to the point of `target` that `partner` names."""

    source: Tensor
    lengths: Tensor | None
    target: Tensor
    partner: Tensor


def _directions(pairs: Pairs, partners: Partners) -> list[_Direction]:
    x, y = cleaned(pairs, partners.given()[0])
    both = (x, pairs.x_lengths, y, partners.to_y), (y, pairs.y_lengths, x, partners.to_x)
    return [_Direction(source, n, target, index) for source, n, target, index in both if index is not None]


def cleaned(pairs: Pairs, index: Tensor) -> tuple[Tensor, Tensor]:
    """x and y with their padding set to 0. A sample whose first index is -1 is NaN, as is its gradient."""
    is_bad = index[:, :1, None] < 0
    poison = torch.where(is_bad, torch.nan, torch.ones_like(is_bad, dtype=pairs.x.dtype))
    return _unpadded(pairs.x, pairs.x_lengths) * poison, _unpadded(pairs.y, pairs.y_lengths) * poison


def _unpadded(cloud: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return cloud
    position, lengths = torch.arange(cloud.shape[1], device=cloud.device)[:, None], lengths[:, None, None]
    return torch.where((position < lengths) | (lengths < 1), cloud, 0)


def take(cloud: Tensor, index: Tensor) -> Tensor:
    """The (B, K, D) points that a (B, K) index names; the first for -1."""
    return cloud.gather(1, index.clamp(min=0)[..., None].expand(-1, -1, cloud.shape[2]))


def cost_of(difference: Tensor, cost: Cost) -> Tensor:
    """Reduces the last axis. Every derivative is 0 at zero distance."""
    if cost is Cost.MANHATTAN:
        return difference.abs().sum(-1)
    squared = (difference * difference).sum(-1)
    if cost is Cost.SQUARED:
        return squared
    is_zero = squared == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, squared).sqrt())


def partner_costs(pairs: Pairs, partners: Partners, cost: Cost) -> list[Tensor]:
    """(B, N) costs for each direction that has partners: 0 on padding, NaN throughout a bad sample."""
    if ops.are_ordinary(*pairs) and not pairs.needs_gradient():
        return ops.partner_costs(pairs, partners, cost)
    return [_costs_in_torch(direction, cost) for direction in _directions(pairs, partners)]


def mean_cost(pairs: Pairs, partners: Partners, cost: Cost) -> Tensor:
    """(B,) mean over the directions that have partners, of the mean cost from a point to its partner."""
    if not ops.are_ordinary(*pairs):
        return _mean_cost_in_torch(pairs, partners, cost)
    if pairs.needs_gradient():
        return _FusedMeanCost.apply(pairs.x, pairs.y, pairs, partners, cost)
    return ops.mean_cost(pairs, partners, cost)


def _costs_in_torch(direction: _Direction, cost: Cost) -> Tensor:
    difference = direction.source - take(direction.target, direction.partner)
    if direction.lengths is not None:
        is_padding = (direction.partner < 0) & (direction.partner[:, :1] >= 0)
        difference = torch.where(is_padding[..., None], 0, difference)
    return cost_of(difference, cost)


def _mean_cost_in_torch(pairs: Pairs, partners: Partners, cost: Cost) -> Tensor:
    means = []
    for direction in _directions(pairs, partners):
        costs = _costs_in_torch(direction, cost)
        means.append(costs.mean(1) if direction.lengths is None else costs.sum(1) / direction.lengths)
    return means[0] if len(means) == 1 else (means[0] + means[1]) / 2


class _FusedMeanCost(torch.autograd.Function):
    """One native pass each way, where the torch formula takes longer than the search itself."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, pairs: Pairs, partners: Partners, cost: Cost) -> Tensor:
        """x and y are those of `pairs`, in which autograd would not see them."""
        ctx.cost = cost
        ctx.save_for_backward(*pairs, *partners)
        return ops.mean_cost(pairs, partners, cost)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *clouds, to_y, to_x = ctx.saved_tensors
        pairs, partners, wanted = Pairs(*clouds), Partners(to_y, to_x), ctx.needs_input_grad[:2]
        differentiable = torch.is_grad_enabled()
        # The CUDA kernel adds with atomics, in no fixed order.
        must_repeat = upstream.is_cuda and torch.are_deterministic_algorithms_enabled()
        if not differentiable and not must_repeat and ops.are_ordinary(upstream):
            return *ops.mean_cost_gradient(pairs, partners, ctx.cost, upstream, wanted), None, None, None

        with torch.enable_grad():
            # Views tell the two roles apart when one cloud is, or was computed from, the other.
            x, y = pairs.x.view_as(pairs.x), pairs.y.view_as(pairs.y)
            value = _mean_cost_in_torch(pairs._replace(x=x, y=y), partners, ctx.cost)
        inputs = [cloud for cloud, is_wanted in zip((x, y), wanted, strict=True) if is_wanted]
        found = iter(torch.autograd.grad(value, inputs, upstream, create_graph=differentiable))
        return *(next(found) if is_wanted else None for is_wanted in wanted), None, None, None
