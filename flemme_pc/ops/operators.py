"""Makes a kernel a torch operator, with the rules that compile and vmap need, and chooses between the two.

An operation's inputs, options and outputs are three named tuples. Every tensor has the batch on its first
axis. The inputs begin with coordinates, and have a method `check_values` for what metadata cannot show.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from flemme_pc.ops import fallback
from flemme_pc.ops.clouds import map_tensors
from flemme_pc.ops.fallback import has_backend
from flemme_pc.ops.modes import are_ordinary

Inputs = TypeVar("Inputs")
Options = TypeVar("Options")
Outputs = TypeVar("Outputs")

# The kinds of device on which torch.compile records graphs.
_GRAPH_DEVICES = ("cuda",)


def define(
    schema: str,
    types: tuple[type[Inputs], type[Options], type[Outputs]],
    kernel: Callable[[Inputs, Options], Outputs],
    allocate: Callable[[Inputs, Options], Outputs],
    synchronises: Callable[[Inputs], bool] = lambda inputs: False,
) -> Callable[[Inputs, Options], Outputs]:
    """The operation as a function. It calls the kernel for ordinary tensors, and otherwise an operator.

    torch.compile keeps an operator out of CUDA graphs by a tag, which cannot depend on the arguments. So the
    kernel is registered twice, and the tagged twin is traced for the calls that would wait for the device.

    Args:
        schema: the operator's, with the fields of the inputs and then of the options, in their order.
        types: the named tuples of the inputs, the options and the outputs.
        allocate: gives the outputs unfilled, which is all that tracing needs.
        synchronises: whether the kernel waits for the device even where that has a back end.
    """

    def on_any_device(inputs: Any, options: Any) -> Any:
        if fallback.has_backend(inputs[0]):
            inputs.check_values()
            return kernel(inputs, options)
        obstacle = fallback.find_obstacle(inputs[0].device)
        fallback.refuse_capture(inputs[0], f"flemme_pc has to compute on the CPU. {obstacle}")
        fallback.warn_of_fallback(inputs[0].device)
        return fallback.through_cpu(on_any_device, inputs, options)

    _, _, output_type = types
    capturable = _register(schema, types, tuple, on_any_device, allocate)
    twin_schema = schema.replace("(", "_synchronising(", 1).partition(" -> ")[0] + " -> Tensor"
    twin = _register(twin_schema, types, _pack, on_any_device, allocate, torch.Tag.cudagraph_unsafe)

    def operation(inputs: Any, options: Any) -> Outputs:
        if are_ordinary(*inputs):
            return on_any_device(inputs, options)
        inputs = map_tensors(lambda tensor: tensor.detach(), inputs)
        may_be_recorded = torch.compiler.is_compiling() and inputs[0].device.type in _GRAPH_DEVICES
        if may_be_recorded and (synchronises(inputs) or not has_backend(inputs[0])):
            return output_type(*_unpack(twin(*inputs, *options), allocate(inputs, options)))
        return output_type(*capturable(*inputs, *options))

    return operation


def _register(
    schema: str, types: Any, as_result: Callable, kernel: Callable, allocate: Callable, *tags: torch.Tag
) -> Any:
    input_type, option_type, _ = types
    count = len(input_type._fields)

    def with_names(function: Callable, *arguments: Any) -> Any:
        return as_result(function(input_type(*arguments[:count]), option_type(*arguments[count:])))

    def under_vmap(info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        """Folds the mapped axis into the batch."""
        inputs = [_mapped_axis_first(arguments[k], axes[k], info.batch_size) for k in range(count)]
        result = operator(*(t if t is None else t.flatten(0, 1) for t in inputs), *arguments[count:])
        if isinstance(result, Tensor):
            return result.unflatten(0, inputs[0].shape[:2]), 0
        return tuple(output.unflatten(0, inputs[0].shape[:2]) for output in result), (0,) * len(result)

    name = schema.partition("(")[0]
    qualified = f"flemme_pc::{name}"
    torch.library.define(qualified, schema.removeprefix(name), tags=tags)
    torch.library.register_kernel(qualified, None, partial(with_names, kernel))
    torch.library.register_fake(qualified, partial(with_names, allocate))
    torch.library.register_vmap(qualified, under_vmap)
    operator = getattr(torch.ops.flemme_pc, name).default
    return operator


def _mapped_axis_first(tensor: Tensor | None, axis: int | None, size: int) -> Any:
    if tensor is None:
        return None
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _pack(outputs: Sequence[Tensor]) -> Tensor:
    """The outputs as the columns of one float64 tensor, which holds them all exactly.

    Torch 2.9 would pass a tuple of outputs whole to the next CUDA graph, which takes only tensors.
    """
    return torch.cat([output[..., None].flatten(1).double() for output in outputs], dim=1)


def _unpack(packed: Tensor, blanks: Any) -> list[Tensor]:
    parts = packed.split([blank[..., None].flatten(1).shape[1] for blank in blanks], dim=1)
    return [part.reshape(blank.shape).to(blank.dtype) for part, blank in zip(parts, blanks, strict=True)]
