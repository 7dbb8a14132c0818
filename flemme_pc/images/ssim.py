"""The structural similarity map (Wang et al. 2004), for the metric and for the loss."""

import math
from typing import Any

import torch
from torch import Tensor

UNIFORM_WIDTH = 7
_GAUSSIAN = [math.exp(-0.5 * (offset / 1.5) ** 2) for offset in range(-5, 6)]  # the centre is 1
_C1, _C2 = 0.01**2, 0.03**2
_FEW = 1 << 14  # Up to this many values, stacking them with their squares beats summing the two apart.


def window_width(gaussian: bool) -> int:
    return len(_GAUSSIAN) if gaussian else UNIFORM_WIDTH


def check_window_fits(sides: torch.Size, gaussian: bool, advice: str) -> None:
    width = window_width(gaussian)
    if not 1 <= len(sides) <= 3 or min(sides) < width:
        raise ValueError(
            f"SSIM needs up to 3 spatial axes of at least {width} pixels, got {tuple(sides)}: {advice}"
        )


def window_sums(values: Tensor, axes: int, gaussian: bool = False) -> Tensor:
    """The weighted sum of each window that fits in the last `axes` axes.

    On the CPU, these few sums of shifted views beat a convolution several times over.
    """
    for axis in range(-axes, 0):
        if gaussian:
            shifted = values.unfold(axis, len(_GAUSSIAN), 1).unbind(-1)
            values = shifted[5].add(shifted[0], alpha=_GAUSSIAN[0])
            for tap in (1, 2, 3, 4, 6, 7, 8, 9, 10):
                values.add_(shifted[tap], alpha=_GAUSSIAN[tap])
        else:
            size = values.shape[axis]
            twos = values.narrow(axis, 0, size - 2) + values.narrow(axis, 1, size - 2)
            sevens = values.narrow(axis, 6, size - 6) + twos.narrow(axis, 0, size - 6)
            values = sevens.add_(twos.narrow(axis, 2, size - 6)).add_(twos.narrow(axis, 4, size - 6))
    return values


class _WindowSums(torch.autograd.Function):
    """The window is symmetric, so the gradient is a window sum too. Autograd would pad each view."""

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor, axes: int, gaussian: bool) -> Tensor:
        return window_sums(values, axes, gaussian)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, int, bool], output: Tensor) -> None:
        _, ctx.axes, ctx.gaussian = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        padded = torch.constant_pad_nd(gradient, [window_width(ctx.gaussian) - 1] * 2 * ctx.axes)
        return window_sums(padded, ctx.axes, ctx.gaussian), None, None


def ssim_map(x: Tensor, y: Tensor, axes: int, data_range: float, gaussian: bool = False) -> Tensor:
    """SSIM in each window that fits in the last `axes` axes of two float tensors.

    With s = x + y and d = x − y, it is (1 − 2μd² / (μs² + μd² + 2C₁)) · (1 − 2σd² / (σs² + σd² + 2C₂)).
    That takes four window sums instead of five, never exceeds 1, and is exactly 1 for equal images.
    """
    weight = (sum(_GAUSSIAN) if gaussian else UNIFORM_WIDTH) ** axes
    degrees_of_freedom = weight if gaussian else weight - 1
    values = torch.stack([x + y, x - y])
    if data_range != 1:
        values = values.mul_(1 / data_range)
    # Variances are taken about each image's mean, or a large offset would cancel their digits.
    centre = values.detach().mean(tuple(range(-axes, 0)), keepdim=True)
    values = values.sub_(centre)
    sum_windows = _WindowSums.apply if values.requires_grad else window_sums
    if values.numel() <= _FEW:
        sums, squares = sum_windows(torch.stack([values, values * values]), axes, gaussian).unbind()
    else:
        sums, squares = sum_windows(values, axes, gaussian), sum_windows(values * values, axes, gaussian)
    spread_s, spread_d = squares.addcmul(sums, sums, value=-1 / weight).relu_().unbind()
    level = sums.add(centre, alpha=weight)
    level_s, level_d = (level * level).unbind()
    luminance = level_d / (level_s + level_d).add_(2 * _C1 * weight**2)
    structure = spread_d / (spread_s + spread_d).add_(2 * _C2 * degrees_of_freedom)
    return torch.rsub(luminance, 1.0, alpha=2) * torch.rsub(structure, 1.0, alpha=2)
