"""The fused mean cost of csrc/mean_cost, and its gradient."""

from collections.abc import Sequence

from torch import Tensor

from flemme_pc.ops import native
from flemme_pc.ops.clouds import Pairs


def mean_cost(
    pairs: Pairs, cost: int, indices: Sequence[Tensor | None], terms: Sequence[Tensor | None] = (None, None)
) -> Tensor:
    """Also fills `terms` with each point's cost. No operator: only for plain tensors in eager mode."""
    value = pairs.x.new_empty(pairs.x.shape[0])
    native.call(
        native.backend_of(value).mean_cost,
        pairs,
        cost,
        native.addresses(indices),
        native.address(value),
        native.addresses(terms),
    )
    return value


def mean_cost_gradient(
    pairs: Pairs, cost: int, indices: Sequence[Tensor | None], upstream: Tensor, wanted: Sequence[bool]
) -> list[Tensor | None]:
    upstream = upstream.contiguous()
    gradients = [
        cloud.new_empty(cloud.shape) if wanted[side] else None for side, cloud in enumerate(pairs[:2])
    ]
    native.call(
        native.backend_of(upstream).mean_cost_gradient,
        pairs,
        cost,
        native.addresses(indices),
        native.address(upstream),
        native.addresses(gradients),
    )
    return gradients
