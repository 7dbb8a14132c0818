"""Registers a kernel as a torch operator, with the rules that compile and vmap need."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flemme_pc.ops.clouds import Pairs
from flemme_pc.ops.fallback import has_backend

# The kinds of device on which torch.compile records graphs.
_GRAPH_DEVICES = ("cuda",)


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
    if isinstance(outputs, Tensor):
        return outputs.unflatten(0, outer), 0
    return tuple(output.unflatten(0, outer) for output in outputs), (0,) * len(outputs)


def _register(
    name: str, signature: str, kernel: Callable[..., Any], outputs: Callable[..., Any], *tags: torch.Tag
) -> Any:
    qualified = f"flemme_pc::{name}"
    schema = f"(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, {signature}"
    torch.library.define(qualified, schema, tags=tags)
    torch.library.register_kernel(qualified, None, kernel)
    torch.library.register_fake(qualified, outputs)
    operator = getattr(torch.ops.flemme_pc, name).default
    torch.library.register_vmap(qualified, partial(_vmap_as_batch, operator))
    return operator


def define(
    name: str,
    signature: str,
    kernel: Callable[..., Any],
    outputs: Callable[..., Any],
    synchronises: Callable[..., bool] = lambda *tensors: False,
) -> Callable[..., tuple[Tensor, ...]]:
    """A function that calls the operator `name`, or its twin where the kernel would wait for the device.

    torch.compile keeps an operator out of CUDA graphs by its tag, which cannot depend on the arguments.
    So the kernel is registered twice, and the tagged twin is traced for the calls that cannot be captured.

    Args:
        synchronises: whether the kernel waits, given the clouds and their lengths, even with a back end.
    """
    capturable = _register(name, signature, kernel, outputs)
    synchronising = _define_synchronising(f"{name}_synchronising", signature, kernel, outputs)

    def call(*arguments: Any) -> tuple[Tensor, ...]:
        pairs = Pairs(*arguments[:4])
        may_be_recorded = torch.compiler.is_compiling() and pairs.x.device.type in _GRAPH_DEVICES
        if may_be_recorded and (synchronises(*pairs) or not has_backend(pairs.x)):
            return synchronising(*arguments)
        return capturable(*arguments)

    return call


def _define_synchronising(
    name: str, signature: str, kernel: Callable[..., Any], outputs: Callable[..., Any]
) -> Callable[..., tuple[Tensor, ...]]:
    """The operator returns its outputs as the columns of one float64 tensor, which holds them all exactly.

    Torch 2.9 would pass a tuple of outputs whole to the next CUDA graph, which takes only tensors.
    """

    def packed(function: Callable[..., Any], *arguments: Any) -> Tensor:
        return torch.column_stack([output.double() for output in function(*arguments)])

    one_output = f"{signature.partition(' -> ')[0]} -> Tensor"
    operator = _register(
        name, one_output, partial(packed, kernel), partial(packed, outputs), torch.Tag.cudagraph_unsafe
    )

    def unpacked(*arguments: Any) -> tuple[Tensor, ...]:
        blanks = outputs(*arguments)
        parts = operator(*arguments).split([1 if blank.ndim == 1 else blank.shape[1] for blank in blanks], 1)
        return tuple(
            part.reshape(blank.shape).to(blank.dtype) for part, blank in zip(parts, blanks, strict=True)
        )

    return unpacked
