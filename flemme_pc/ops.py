"""The native operations as torch operators. This is the only module that handles addresses.

The operators return indices, so they need no autograd rules. Their contracts are in csrc/*/contract.h.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._clouds import Pairs, check_length_values
from ._warnings import warn_if_unfinished, warn_once

try:
    from . import _native
except ImportError as error:
    raise ImportError(
        f"flemme_pc's native module did not load from {__file__.removesuffix('ops.py')}. In a source "
        "checkout, build it in place with `pip install -e .`, or run Python from another folder."
    ) from error

_BACKENDS = {"cpu": _native.cpu_backends[0]}
if _native.cuda_backend is not None:
    _BACKENDS["cuda"] = _native.cuda_backend


def backends() -> dict[str, str]:
    """What was built: `"cpu"` with the vector instructions in use, and `"cuda"` with its architectures.

    Example:
        >>> "cpu" in backends()
        True
    """
    return {device: backend.name for device, backend in _BACKENDS.items()}


def has_backend(tensor: Tensor) -> bool:
    return tensor.is_cpu or (tensor.is_cuda and "cuda" in _BACKENDS)


def _address(tensor: Tensor | None) -> int:
    """0 for a missing tensor, and torch gives 0 for an empty one, which the native side skips."""
    return 0 if tensor is None else tensor.data_ptr()


def _addresses(tensors: Sequence[Tensor | None]) -> list[int]:
    return list(map(_address, tensors))


def _backend_of(tensor: Tensor) -> _native.Backend:
    return _BACKENDS["cuda" if tensor.is_cuda else "cpu"]


def _side(cloud: Tensor, lengths: Tensor | None, selection: Tensor | None, held: list[Tensor]) -> Any:
    clouds, capacity, _ = cloud.shape
    if lengths is None and selection is None and cloud.is_contiguous():
        return _address(cloud), 0, 0, clouds, capacity
    tensors = [None if tensor is None else tensor.contiguous() for tensor in (cloud, lengths, selection)]
    held.extend(tensor for tensor in tensors if tensor is not None)
    return (*_addresses(tensors), clouds, capacity)


def _call(
    operation: Callable[..., None], pairs: Pairs, *arguments: Any, selection: Sequence[Tensor] | None = None
) -> None:
    """With a `selection` of two int64 tensors, sample k is x[selection[0][k]] against y[selection[1][k]]."""
    x, y, x_lengths, y_lengths = pairs
    x_selection, y_selection = selection or (None, None)
    clouds, _, dims = x.shape
    batch = clouds if x_selection is None else len(x_selection)
    if not batch:
        return
    held: list[Tensor] = []
    sides = _side(x, x_lengths, x_selection, held), _side(y, y_lengths, y_selection, held)
    described = (*sides, batch, dims, x.dtype is torch.float64)

    def workspace(size: int) -> int:
        held.append(x.new_empty(size, dtype=torch.uint8))
        return _address(held[-1])

    if x.is_cuda:
        with torch.cuda.device(x.device):
            stream = torch.cuda.current_stream().cuda_stream
            operation(described, (1, stream, workspace), *arguments)
    else:
        operation(described, (torch.get_num_threads(), 0, workspace), *arguments)


def _check_lengths(pairs: Pairs) -> None:
    if (pairs.x_lengths is not None or pairs.y_lengths is not None) and pairs.x.is_cpu:
        check_length_values("x_lengths", pairs.x_lengths, pairs.x)
        check_length_values("y_lengths", pairs.y_lengths, pairs.y)


def _through_cpu(
    kernel: Callable[..., tuple[Tensor, ...]], pairs: Pairs, *options: Any
) -> tuple[Tensor, ...]:
    on_cpu = (None if tensor is None else tensor.cpu() for tensor in pairs)
    return tuple(output.to(pairs.x.device) for output in kernel(*on_cpu, *options))


def _warn_of_missing_backend(tensor: Tensor) -> None:
    remedy = " Reinstall it where nvcc is on the PATH to build one." if tensor.is_cuda else ""
    warn_once(f"flemme_pc has no {tensor.device.type} back end, and searches on the CPU instead.{remedy}")


def to_backend(tensor: Tensor) -> Tensor:
    """The tensor, or with a warning its copy on the CPU if its device has no back end."""
    if has_backend(tensor):
        return tensor
    _warn_of_missing_backend(tensor)
    return tensor.cpu()


def _new_index(like: Tensor, batch: int, points: int) -> Tensor:
    return like.new_empty(batch, points, dtype=torch.int64)


def _nearest_outputs(
    x: Tensor, y: Tensor, x_lengths: Any, y_lengths: Any, manhattan: bool, x_to_y: bool, y_to_x: bool
) -> tuple[Tensor, ...]:
    batch, n, _ = x.shape
    return _new_index(x, batch, n if x_to_y else 0), _new_index(x, batch, y.shape[1] if y_to_x else 0)


def nearest_kernel(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    manhattan: bool,
    x_to_y: bool,
    y_to_x: bool,
) -> tuple[Tensor, ...]:
    """(B, N) and (B, M) indices; (B, 0) for a direction that is not wanted."""
    pairs = Pairs(x, y, x_lengths, y_lengths)
    if not has_backend(x):
        _warn_of_missing_backend(x)
        return _through_cpu(nearest_kernel, pairs, manhattan, x_to_y, y_to_x)
    _check_lengths(pairs)
    indices = _nearest_outputs(*pairs, manhattan, x_to_y, y_to_x)
    _call(_backend_of(x).nearest, pairs, manhattan, _addresses(indices))
    return indices


def nearest_of_selection(
    pairs: Pairs, selection: Sequence[Tensor], manhattan: bool, cost: int
) -> list[tuple[Tensor, Tensor]]:
    """Each point's cost and partner, for x and for y, in the samples that `selection` names.

    Each cloud is sorted once. No operator, and no checks: only for plain tensors, and selections in range.
    """
    backend, shapes = _backend_of(pairs.x), [(len(selection[0]), cloud.shape[1]) for cloud in pairs[:2]]
    indices = [_new_index(pairs.x, *shape) for shape in shapes]
    terms, means = [pairs.x.new_empty(shape) for shape in shapes], pairs.x.new_empty(len(selection[0]))
    _call(backend.nearest, pairs, manhattan, _addresses(indices), selection=selection)
    outputs = _addresses(indices), _address(means), _addresses(terms)
    _call(backend.mean_cost, pairs, cost, *outputs, selection=selection)
    return list(zip(terms, indices, strict=True))


def may_split_mass(x: Tensor, y: Tensor, x_lengths: Tensor | None, y_lengths: Tensor | None) -> bool:
    return x.shape[1] != y.shape[1] or x_lengths is not None or y_lengths is not None


def _auction_outputs(
    x: Tensor, y: Tensor, x_lengths: Any, y_lengths: Any, *options: Any
) -> tuple[Tensor, ...]:
    batch, n, m = x.shape[0], x.shape[1], y.shape[1]
    shares = _native.shares_per_point * (n + m) if may_split_mass(x, y, x_lengths, y_lengths) else 0
    return (
        _new_index(x, batch, n),
        x.new_empty(batch),
        x.new_empty(batch, dtype=torch.int32),
        _new_index(x, batch, shares),
        _new_index(x, batch, shares),
        x.new_empty((batch, shares)),
    )


def auction_kernel(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    squared: bool,
    rtol: float,
    floor: float,
    eps: float,
    iters: int | None,
    warn: bool,
) -> tuple[Tensor, ...]:
    """Index, lower bound and verdict; then the plan's sources, targets and masses, if mass may split."""
    pairs = Pairs(x, y, x_lengths, y_lengths)
    if not has_backend(x):
        _warn_of_missing_backend(x)
        return _through_cpu(auction_kernel, pairs, squared, rtol, floor, eps, iters, warn)
    _check_lengths(pairs)
    options = (squared, rtol, floor, eps, math.inf if iters is None else iters)
    outputs = _run_auction(_backend_of(x), options, *pairs)
    if may_split_mass(*pairs) and not _backend_of(x).splits_mass:
        _solve_unequal_on_cpu(pairs, outputs, options)
    if warn:
        warn_if_unfinished(outputs[2], rtol, eps, iters)
    return outputs


def _run_auction(backend: _native.Backend, options: Any, *tensors: Any) -> tuple[Tensor, ...]:
    outputs = _auction_outputs(*tensors)
    _call(backend.auction, Pairs(*tensors), options, _addresses(outputs))
    return outputs


def _solve_unequal_on_cpu(pairs: Pairs, outputs: Sequence[Tensor], options: Any) -> None:
    """Fills in the samples that the CUDA auction passed over."""
    batch = len(pairs.x)
    n, m = pairs.x.shape[1], pairs.y.shape[1]
    x_sizes = [n] * batch if pairs.x_lengths is None else pairs.x_lengths.tolist()
    y_sizes = [m] * batch if pairs.y_lengths is None else pairs.y_lengths.tolist()
    sizes = enumerate(zip(x_sizes, y_sizes, strict=True))
    unequal = [sample for sample, (a, b) in sizes if a != b and 1 <= a <= n and 1 <= b <= m]
    if unequal:
        chosen = Pairs._make(None if tensor is None else tensor[unequal] for tensor in pairs)
        on_cpu = partial(_run_auction, _native.cpu_backends[0], options)
        for output, solved in zip(outputs, _through_cpu(on_cpu, chosen), strict=True):
            output[unequal] = solved


def mean_cost(
    pairs: Pairs, cost: int, indices: Sequence[Tensor | None], terms: Sequence[Tensor | None] = (None, None)
) -> Tensor:
    """Also fills `terms` with each point's cost. No operator: only for plain tensors in eager mode."""
    value = pairs.x.new_empty(pairs.x.shape[0])
    _call(_backend_of(value).mean_cost, pairs, cost, _addresses(indices), _address(value), _addresses(terms))
    return value


def mean_cost_gradient(
    pairs: Pairs, cost: int, indices: Sequence[Tensor | None], upstream: Tensor, wanted: Sequence[bool]
) -> list[Tensor | None]:
    upstream = upstream.contiguous()
    gradients = [
        cloud.new_empty(cloud.shape) if wanted[side] else None for side, cloud in enumerate(pairs[:2])
    ]
    _call(
        _backend_of(upstream).mean_cost_gradient,
        pairs,
        cost,
        _addresses(indices),
        _address(upstream),
        _addresses(gradients),
    )
    return gradients


def _vmap_as_batch(
    operator: Callable[..., Any], info: Any, axes: Sequence[int | None], *arguments: Any
) -> Any:
    """Folds the mapped axis into the batch."""

    def stacked(tensor: Tensor, axis: int | None) -> Tensor:
        return tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)

    tensors = [None if t is None else stacked(t, axis) for t, axis in zip(arguments[:4], axes, strict=False)]
    assert tensors[0] is not None
    outer = tensors[0].shape[:2]
    outputs = operator(*(None if t is None else t.flatten(0, 1) for t in tensors), *arguments[4:])
    return tuple(output.unflatten(0, outer) for output in outputs), (0,) * len(outputs)


def _define(name: str, signature: str, kernel: Callable[..., Any], outputs: Callable[..., Any]) -> Any:
    qualified = f"flemme_pc::{name}"
    torch.library.define(qualified, f"(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, {signature}")
    torch.library.register_kernel(qualified, None, kernel)
    torch.library.register_fake(qualified, outputs)
    operator = getattr(torch.ops.flemme_pc, name).default
    torch.library.register_vmap(qualified, partial(_vmap_as_batch, operator))
    return operator


nearest = _define(
    "nearest",
    "bool manhattan, bool x_to_y, bool y_to_x) -> (Tensor, Tensor)",
    nearest_kernel,
    _nearest_outputs,
)
auction = _define(
    "auction",
    "bool squared, float rtol, float floor, float eps, int? iters, bool warn)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    auction_kernel,
    _auction_outputs,
)
