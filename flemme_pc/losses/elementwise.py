"""torch's element-wise losses, averaged per sample."""

from typing import Any

import torch
from torch import Tensor, nn

from flemme_pc.losses import masked
from flemme_pc.losses.base import Loss


class TorchLoss(Loss):
    """The mean of one of torch's element-wise losses over each sample.

    `nn.BCELoss` takes probabilities and `nn.BCEWithLogitsLoss` logits. `nn.CrossEntropyLoss` takes logits,
    and class indices or one-hot or soft targets; its `ignore_index` acts as a mask.

    Args:
        torch_loss: the class, or anything that builds a loss when called with `reduction="none"`.
        channel_dim: 1 for images, −1 for per-point labels.

    Example:
        >>> TorchLoss(nn.L1Loss, reduction=None)(torch.tensor([[1.0, 3.0], [0.0, 1.0]]), torch.zeros(2, 2))
        tensor([[2.0000],
                [0.5000]])
    """

    def __init__(
        self, torch_loss: Any = nn.MSELoss, reduction: str | None = "mean", channel_dim: int = 1
    ) -> None:
        super().__init__(reduction)
        if isinstance(torch_loss, nn.Module) or not callable(torch_loss):
            raise TypeError(f"torch_loss must be a class such as nn.MSELoss, got {torch_loss!r}")
        self.torch_loss = torch_loss(reduction="none")
        self.channel_dim = channel_dim

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        over_classes = isinstance(self.torch_loss, nn.CrossEntropyLoss | nn.NLLLoss)
        y = masked.read_target(x, y, self.channel_dim, indices=over_classes)
        keep = masked.read_mask(mask, x, self.channel_dim)
        plain_mean = self.reduction == "mean" and sample_weight is None and keep is None
        if plain_mean and type(self.torch_loss) is nn.MSELoss and x.dtype == y.dtype == torch.float32:
            # The same number, and so cheap that the steps per sample would add a tenth to its time.
            return nn.functional.mse_loss(x, y)
        per_sample = self._over_classes if over_classes else self._over_elements
        return self.reduce(per_sample(x, y, keep), sample_weight)

    def _over_elements(self, x: Tensor, y: Tensor, keep: Tensor | None) -> Tensor:
        x, y = masked.zero_outside(keep, masked.widen(x)), masked.zero_outside(keep, y)
        if isinstance(self.torch_loss, nn.BCELoss | nn.BCEWithLogitsLoss):
            y = masked.soft_target(y)
        if isinstance(self.torch_loss, nn.BCELoss):
            x = masked.probabilities(x, "x", "BCE takes probabilities; use BCEL for logits")
        if x.dtype != y.dtype:
            dtype = torch.promote_types(x.dtype, y.dtype)
            x, y = x.to(dtype), y.to(dtype)
        loss = self.torch_loss
        if not (x.requires_grad or y.requires_grad) and masked.can_read(x):
            # With no gradient to serve, working in place saves passes that pay for the checks.
            if type(loss) is nn.L1Loss:
                return masked.sample_mean((x - y).abs_(), keep)
            if type(loss) is nn.BCEWithLogitsLoss and loss.weight is None and loss.pos_weight is None:
                softplus = nn.functional.softplus(x, threshold=40)  # past 40 it is x, even in float64
                return masked.sample_mean(softplus.addcmul_(x, y, value=-1), keep)
        return masked.sample_mean(loss(x, y), keep)

    def _over_classes(self, x: Tensor, y: Tensor, keep: Tensor | None) -> Tensor:
        axis = masked.channel_axis_of(x, self.channel_dim)
        classes = x.shape[axis]
        if classes < 2:
            raise ValueError(f"x must have a channel per class, got 1 on axis {axis}: use BCEL for that")
        if keep is not None and keep.shape[axis] != 1:
            if masked.can_read(keep) and not torch.equal(keep.all(axis), keep.any(axis)):
                raise ValueError("mask must be the same in every channel, since the loss joins the classes")
            keep = keep.all(axis, keepdim=True)
        x, y = masked.widen(x), masked.zero_outside(keep, y)
        soft = y.shape == x.shape
        if soft:
            y = y.to(x.dtype)
        else:
            ignore_index = self.torch_loss.ignore_index
            if not masked.can_read(y) or ignore_index >= 0 or y.min().item() < 0:
                counted = y.long() != ignore_index
                keep = counted if keep is None else keep & counted
                y = masked.zero_outside(counted, y)
            y = masked.class_indices(y, classes)
        x = masked.zero_outside(keep, x)
        loss = self.torch_loss
        if type(loss) is nn.CrossEntropyLoss and loss.weight is None and not loss.label_smoothing:
            # torch's own is a third slower without its reduction.
            log_p = x.log_softmax(axis)
            if soft:
                return masked.sample_mean(log_p * y, keep) * -classes
            return -masked.sample_mean(log_p.gather(axis, y), keep)
        values = loss(x.movedim(axis, 1), y.movedim(axis, 1).squeeze(1))
        return masked.sample_mean(values.unsqueeze(1).movedim(1, axis), keep)
