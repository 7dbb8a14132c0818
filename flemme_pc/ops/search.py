"""The neighbour search of csrc/nearest."""

from typing import NamedTuple

from torch import Tensor

from flemme_pc.ops import native
from flemme_pc.ops.clouds import Pairs, Selection
from flemme_pc.ops.operators import define


class SearchOptions(NamedTuple):
    manhattan: bool
    x_to_y: bool
    y_to_x: bool


class Partners(NamedTuple):
    """The (B, N) index into y for each point of x, and the (B, M) reverse. None leaves a direction out."""

    to_y: Tensor | None
    to_x: Tensor | None

    def given(self) -> list[Tensor]:
        return [index for index in self if index is not None]


def nearest(pairs: Pairs, options: SearchOptions) -> Partners:
    found = _operation(pairs, options)
    return Partners(found.to_y if options.x_to_y else None, found.to_x if options.y_to_x else None)


def nearest_of_selection(pairs: Pairs, manhattan: bool, selection: Selection) -> Partners:
    """Both directions, sorting each cloud once. It has no operator, so the tensors must be ordinary."""
    options = SearchOptions(manhattan, x_to_y=True, y_to_x=True)
    return _kernel(pairs, options, len(selection.x_selection), **selection._asdict())


def _allocate(pairs: Pairs, options: SearchOptions, batch: int | None = None) -> Partners:
    """An operator cannot return None, so a direction that is not wanted has no columns."""
    n, m = pairs.x.shape[1] if options.x_to_y else 0, pairs.y.shape[1] if options.y_to_x else 0
    batch = pairs.x.shape[0] if batch is None else batch
    return Partners(native.new_index(pairs.x, batch, n), native.new_index(pairs.x, batch, m))


def _kernel(pairs: Pairs, options: SearchOptions, batch: int | None = None, **selection: Tensor) -> Partners:
    found, backend = _allocate(pairs, options, batch), native.backend_of(pairs.x)
    native.call(backend.nearest, options, **pairs._asdict(), **found._asdict(), **selection)
    return found


_operation = define(
    "nearest(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, "
    "bool manhattan, bool x_to_y, bool y_to_x) -> (Tensor, Tensor)",
    (Pairs, SearchOptions, Partners),
    _kernel,
    _allocate,
)
