"""What the losses between two clouds share."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from flemme_pc.losses.base import Loss
from flemme_pc.ops.lengths import Lengths


class CloudLoss(Loss, ABC):
    """Base of the losses between two clouds, which take lengths at the call."""

    @abstractmethod
    def per_sample(self, x: Tensor, y: Tensor, **lengths: Any) -> Tensor:
        """(B,) values, or a scalar for a single pair. `lengths` are the keyword arguments of `forward`."""

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        sample_weight: Tensor | None = None,
        *,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
    ) -> Tensor:
        return self.reduce(self.per_sample(x, y, x_lengths=x_lengths, y_lengths=y_lengths), sample_weight)
