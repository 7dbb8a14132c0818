"""The Kullback-Leibler divergence between two diagonal Gaussians."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from flemme_pc.common.options import check_channel_dim
from flemme_pc.losses.base import Loss
from flemme_pc.losses.images import inputs, masked


def _mean_and_logvar(gaussian: Any, name: str) -> tuple[Tensor, Tensor]:
    if isinstance(gaussian, Normal):
        return inputs.widen(gaussian.loc), 2 * inputs.widen(gaussian.scale).log()
    parts = (gaussian.mean, gaussian.logvar) if hasattr(gaussian, "logvar") else gaussian
    is_pair = isinstance(parts, (tuple, list)) and len(parts) == 2
    if not (is_pair and all(isinstance(part, Tensor) for part in parts)):
        raise TypeError(
            f"{name} must be a Normal, a (mean, logvar) pair of tensors or an object with those attributes, "
            f"got {type(gaussian).__name__}"
        )
    mean, logvar = parts
    if mean.shape != logvar.shape:
        raise ValueError(
            f"{name}'s mean and logvar differ in shape: {tuple(mean.shape)} and {tuple(logvar.shape)}"
        )
    return inputs.widen(mean), inputs.widen(logvar)


class KLLoss(Loss):
    """KL(x ‖ y): the mean over elements of log(σ₂/σ₁) + (σ₁² + (μ₁ − μ₂)²) / (2σ₂²) − ½.

    A Gaussian is a `torch.distributions.Normal`, a `(mean, logvar)` pair, or an object with those two
    attributes. y defaults to N(0, 1), and may be one prior for the whole batch.

    Args:
        channel_dim: the axis that a mask may lack.

    Example:
        >>> KLLoss()((torch.ones(4, 8), torch.zeros(4, 8)))
        tensor(0.5000)
    """

    def __init__(self, reduction: str | None = "mean", *, channel_dim: int = 1) -> None:
        super().__init__(reduction)
        self.channel_dim = check_channel_dim(channel_dim)

    def forward(
        self, x: Any, y: Any = None, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        offset, log_ratio = _mean_and_logvar(x, "x")
        inputs.check_batch(offset, log_ratio)
        keep = masked.read_mask(mask, offset, self.channel_dim)
        if y is not None:
            mean, logvar = _mean_and_logvar(y, "y")
            sizes = zip(reversed(mean.shape), reversed(offset.shape), strict=False)
            if mean.ndim > offset.ndim or any(size not in (1, full) for size, full in sizes):
                raise ValueError(
                    f"y must broadcast to the shape of x, {tuple(offset.shape)}, got {tuple(mean.shape)}"
                )
            inverse_scale = torch.exp(-0.5 * masked.zero_outside(keep, logvar))
            offset = masked.zero_outside(keep, offset - mean) * inverse_scale
            log_ratio = log_ratio - logvar
        offset, log_ratio = masked.zero_outside(keep, offset), masked.zero_outside(keep, log_ratio)
        # expm1 keeps the digits of a divergence near 0.
        doubled = torch.addcmul(log_ratio.expm1() - log_ratio, offset, offset)
        return self.reduce(masked.sample_mean(doubled, keep) / 2, sample_weight)
