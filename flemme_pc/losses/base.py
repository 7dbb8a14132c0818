"""What every loss shares: a value per sample, weighted and then reduced over the batch."""

import torch
from torch import Tensor, nn


def check_reduction(reduction: str | None, argument: str = "reduction") -> str | None:
    """Return "mean", "sum" or None, which "none" also stands for."""
    name = str(reduction).lower()
    if name not in ("mean", "sum", "none"):
        raise ValueError(f"{argument} must be 'mean', 'sum', 'none' or None, got {reduction!r}")
    return None if name == "none" else name


class Loss(nn.Module):
    """Base of the losses. A subclass computes one value per sample and returns `self.reduce` of it.

    Args:
        reduction: "mean" or "sum" over the batch; None or "none" gives shape (B, 1).
    """

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = check_reduction(reduction)

    def reduce(self, per_sample: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        """Weight and reduce `per_sample`, which is (B,), or a scalar for a single sample.

        The mean divides by B, not by the sum of the weights.

        Example:
            >>> Loss("mean").reduce(torch.tensor([1.0, 3.0]), torch.tensor([2.0, 0.0]))
            tensor(1.)
        """
        if sample_weight is not None:
            weight = torch.as_tensor(sample_weight, dtype=per_sample.dtype, device=per_sample.device)
            batch = per_sample.numel()
            if weight.numel() != batch or (weight.ndim > 0 and weight.shape[0] != batch):
                raise ValueError(
                    f"sample_weight must have shape ({batch},) or ({batch}, 1), got {tuple(weight.shape)}"
                )
            per_sample = per_sample * weight.reshape(per_sample.shape)
        if self.reduction is None:
            return per_sample.reshape(-1, 1)
        # One sample's mean is its sum, whose backward pass takes no division.
        return per_sample.sum() if self.reduction == "sum" or per_sample.numel() == 1 else per_sample.mean()

    def extra_repr(self) -> str:
        return f"reduction={self.reduction!r}"
