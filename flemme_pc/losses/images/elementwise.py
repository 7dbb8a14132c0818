"""torch's element-wise losses, averaged per sample."""

from typing import Any

import torch
from torch import Tensor, nn

from flemme_pc.common.options import check_channel_dim
from flemme_pc.losses.base import Loss
from flemme_pc.losses.images import inputs, masked
from flemme_pc.losses.images.entropy import binary_entropy, class_entropy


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
        self.channel_dim = check_channel_dim(channel_dim)

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        loss = self.torch_loss
        # `isinstance` gets tuples here and below, since torch 2.9 cannot compile a union of types.
        over_classes = isinstance(loss, (nn.CrossEntropyLoss, nn.NLLLoss))
        y = inputs.read_target(x, y, self.channel_dim, indices=over_classes)
        x, keep = inputs.widen(x), masked.read_mask(mask, x, self.channel_dim)
        if over_classes:
            axis = inputs.channel_axis_of(x, self.channel_dim)
            return self.reduce(class_entropy(loss, x, y, keep, axis), sample_weight)
        x, y = _operands(loss, x, y, keep)
        if type(loss) is nn.MSELoss and self.reduction == "mean" and sample_weight is None and keep is None:
            # The mean of all elements is the same number, and going sample by sample takes a tenth longer.
            return nn.functional.mse_loss(x, y)
        return self.reduce(masked.sample_mean(_elementwise(loss, x, y), keep), sample_weight)


def _operands(loss: nn.Module, x: Tensor, y: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor]:
    """x and y in one dtype, in the range that `loss` takes, and harmless where they are masked out."""
    if keep is not None:
        is_distance = type(loss) in (nn.MSELoss, nn.L1Loss)
        takes_any_x = is_distance or type(loss) is nn.BCEWithLogitsLoss
        x = (masked.tame_outside if takes_any_x else masked.zero_outside)(keep, x)
        y = (masked.tame_outside if is_distance else masked.zero_outside)(keep, inputs.widen(y))
    if isinstance(loss, (nn.BCELoss, nn.BCEWithLogitsLoss)):
        y = inputs.soft_target(y, clip=isinstance(loss, nn.BCELoss))
    if isinstance(loss, nn.BCELoss):
        x = inputs.probabilities(x, "x", "BCE takes probabilities; use BCEL for logits", clip=True)
    if x.dtype == y.dtype:
        return x, y
    return (x.double(), y) if y.dtype == torch.float64 else (x, y.to(x.dtype))


def _elementwise(loss: Any, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(loss, nn.BCELoss):
        return binary_entropy(loss, x, y)
    if not (x.requires_grad or y.requires_grad) and inputs.can_read(x):
        # Without gradients the steps can work in place, which saves passes over the image.
        if type(loss) is nn.L1Loss:
            return (x - y).abs_()
        if type(loss) is nn.BCEWithLogitsLoss and loss.weight is None and loss.pos_weight is None:
            softplus = nn.functional.softplus(x, threshold=40)  # past 40 it is x, even in float64
            return softplus.addcmul_(x, y, value=-1)
    return loss(x, y)
