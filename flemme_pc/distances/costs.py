"""Costs between points and their partners, given as indices, with gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from flemme_pc import ops
from flemme_pc.ops.clouds import Pairs

SQUARED, EUCLIDEAN, MANHATTAN = range(3)  # `Cost` in csrc/mean_cost/contract.h

# Torch has no public way to ask these. A release without them only loses the shortcut below.
_PROBES = ("_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_has_storage")
_CAN_PROBE = all(hasattr(torch._C, probe) for probe in _PROBES)


def is_plain(x: Tensor, y: Tensor) -> bool:
    """Whether these are ordinary tensors in eager mode, so that native code may skip torch's dispatcher."""
    return (
        not torch.compiler.is_compiling()
        and _CAN_PROBE
        and not (torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack())
        and not torch.jit.is_tracing()
        and _is_ordinary(x)
        and _is_ordinary(y)
    )


def _is_ordinary(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and ops.has_backend(tensor)
        and torch._C._has_storage(tensor)
        and not tensor.is_neg()
        and (getattr(forward_ad, "_current_level", 0) < 0 or forward_ad.unpack_dual(tensor).tangent is None)
    )


def cleaned(pairs: Pairs, index: Tensor) -> tuple[Tensor, Tensor]:
    """The clouds with padding set to 0, and NaN, with a NaN gradient, where `index` marks a bad sample."""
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


def cost_of(difference: Tensor, cost: int) -> Tensor:
    """Reduces the last axis. Every derivative is 0 at zero distance."""
    if cost == MANHATTAN:
        return difference.abs().sum(-1)
    squared = (difference * difference).sum(-1)
    if cost == SQUARED:
        return squared
    is_zero = squared == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, squared).sqrt())


def partner_costs(pairs: Pairs, cost: int, indices: Sequence[Tensor | None], plain: bool) -> list[Tensor]:
    """(B, N) costs for each direction that has an index: 0 on padding, NaN throughout a bad sample."""
    if plain and not _needs_gradient(pairs):
        terms = [None if index is None else pairs.x.new_empty(index.shape) for index in indices]
        ops.mean_cost(pairs, cost, indices, terms)
        return [term for term in terms if term is not None]
    directions = [(side, index) for side, index in enumerate(indices) if index is not None]
    clouds = cleaned(pairs, directions[0][1])
    costs = []
    for side, index in directions:
        difference = clouds[side] - take(clouds[1 - side], index)
        if pairs[2 + side] is not None:
            is_padding = (index < 0) & (index[:, :1] >= 0)
            difference = torch.where(is_padding[..., None], 0, difference)
        costs.append(cost_of(difference, cost))
    return costs


def mean_cost(pairs: Pairs, cost: int, indices: Sequence[Tensor | None], plain: bool) -> Tensor:
    """(B,) mean over the directions that have an index, of the mean cost from a point to its partner."""
    if not plain:
        return _mean_cost_in_torch(pairs, cost, indices)
    if _needs_gradient(pairs):
        return _FusedMeanCost.apply(*pairs, *indices, cost)
    return ops.mean_cost(pairs, cost, indices)


def _needs_gradient(pairs: Pairs) -> bool:
    return torch.is_grad_enabled() and (pairs.x.requires_grad or pairs.y.requires_grad)


def _mean_cost_in_torch(pairs: Pairs, cost: int, indices: Sequence[Tensor | None]) -> Tensor:
    lengths = [given for given, index in zip(pairs[2:], indices, strict=True) if index is not None]
    means = [
        costs.mean(1) if given is None else costs.sum(1) / given
        for costs, given in zip(partner_costs(pairs, cost, indices, plain=False), lengths, strict=True)
    ]
    return means[0] if len(means) == 1 else (means[0] + means[1]) / 2


class _FusedMeanCost(torch.autograd.Function):
    """One native pass each way, where the torch formula takes longer than the search itself."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, ctx.cost = arguments
        ctx.save_for_backward(*tensors)
        return ops.mean_cost(Pairs(*tensors[:4]), ctx.cost, tensors[4:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        pairs, indices, wanted = Pairs(*tensors[:4]), tensors[4:], ctx.needs_input_grad[:2]
        # The CUDA kernel adds with atomics, in no fixed order.
        must_repeat = upstream.is_cuda and torch.are_deterministic_algorithms_enabled()
        if not torch.is_grad_enabled() and not must_repeat and is_plain(upstream, upstream):
            gradients = ops.mean_cost_gradient(pairs, ctx.cost, indices, upstream, wanted)
            return (*gradients, None, None, None, None, None)

        differentiable = torch.is_grad_enabled()
        with torch.enable_grad():
            # Views tell the two roles apart when one cloud is, or was computed from, the other.
            clouds = [cloud.view_as(cloud) for cloud in (pairs.x, pairs.y)]
            value = _mean_cost_in_torch(pairs._replace(x=clouds[0], y=clouds[1]), ctx.cost, indices)
        inputs = [cloud for cloud, is_wanted in zip(clouds, wanted, strict=True) if is_wanted]
        found = iter(torch.autograd.grad(value, inputs, upstream, create_graph=differentiable))
        return (*(next(found) if is_wanted else None for is_wanted in wanted), None, None, None, None, None)
