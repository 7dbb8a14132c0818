"""Registers a kernel as a torch operator, with the rules that compile and vmap need."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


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


def define(name: str, signature: str, kernel: Callable[..., Any], outputs: Callable[..., Any]) -> Any:
    qualified = f"flemme_pc::{name}"
    torch.library.define(qualified, f"(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, {signature}")
    torch.library.register_kernel(qualified, None, kernel)
    torch.library.register_fake(qualified, outputs)
    operator = getattr(torch.ops.flemme_pc, name).default
    torch.library.register_vmap(qualified, partial(_vmap_as_batch, operator))
    return operator
