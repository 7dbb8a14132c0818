"""A weighted sum of named losses."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from flemme_pc.losses import Loss


class WeightedLoss(nn.Module):
    """Σ weight · loss(x, y). Further arguments, such as `sample_weight` or `mask`, go to every loss.

    Args:
        losses: by name.
        weights: by the same names.
    """

    def __init__(self, losses: Mapping[str, Loss], weights: Mapping[str, float]) -> None:
        super().__init__()
        reductions = {name: loss.reduction for name, loss in losses.items()}
        if len({reduction is None for reduction in reductions.values()}) > 1:
            raise ValueError(f"either all losses are reduced over the batch or none is, got {reductions}")
        self.losses = nn.ModuleDict(losses)
        self.weights = dict(weights)

    def terms(self, *arguments: Any, **options: Any) -> dict[str, Tensor]:
        """Each loss times its weight, by name. They add up to the whole."""
        return {name: self.weights[name] * loss(*arguments, **options) for name, loss in self.losses.items()}

    def forward(self, *arguments: Any, **options: Any) -> Tensor:
        first, *others = self.terms(*arguments, **options).values()
        return sum(others, first)
