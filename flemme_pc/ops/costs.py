"""The costs of csrc/mean_cost. They have no operators, so they are only for ordinary tensors."""

from collections.abc import Sequence
from types import SimpleNamespace

from torch import Tensor

from flemme_pc.ops import native
from flemme_pc.ops.clouds import Pairs
from flemme_pc.ops.native import Cost
from flemme_pc.ops.search import Partners


def _call(operation: str, pairs: Pairs, partners: Partners, cost: Cost, **others: Tensor | None) -> None:
    method = getattr(native.backend_of(pairs.x), operation)
    native.call(method, SimpleNamespace(cost=cost), **pairs._asdict(), **partners._asdict(), **others)


def mean_cost(pairs: Pairs, partners: Partners, cost: Cost) -> Tensor:
    value = pairs.x.new_empty(pairs.x.shape[0])
    _call("mean_cost", pairs, partners, cost, value=value)
    return value


def partner_costs(pairs: Pairs, partners: Partners, cost: Cost, **selection: Tensor) -> list[Tensor]:
    x_terms, y_terms = (None if index is None else pairs.x.new_empty(index.shape) for index in partners)
    terms = [each for each in (x_terms, y_terms) if each is not None]
    value = pairs.x.new_empty(terms[0].shape[0])
    _call("mean_cost", pairs, partners, cost, value=value, x_terms=x_terms, y_terms=y_terms, **selection)
    return terms


def mean_cost_gradient(
    pairs: Pairs, partners: Partners, cost: Cost, upstream: Tensor, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None]:
    """For x and for y, where `wanted` asks for it."""
    by_x = pairs.x.new_empty(pairs.x.shape) if wanted[0] else None
    by_y = pairs.y.new_empty(pairs.y.shape) if wanted[1] else None
    _call("mean_cost_gradient", pairs, partners, cost, upstream=upstream, x_gradient=by_x, y_gradient=by_y)
    return by_x, by_y
