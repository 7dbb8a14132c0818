"""A small point-cloud autoencoder and its training loop."""

import torch
from torch import Tensor, nn
from tqdm import tqdm

_BATCH = 12
_LEARNING_RATE = 3e-3
# The encoder sees this many of a cloud's points, which are in random order. More cost time and add little.
_ENCODED_POINTS = 256
# Reading the loss stalls a GPU, so the progress bar does it only this often.
_REPORT_EVERY = 25


class Autoencoder(nn.Module):
    """A PointNet encoder, and a fully connected decoder that gives `points` points."""

    def __init__(self, points: int, code: int = 128) -> None:
        super().__init__()
        self.per_point = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, code))
        self.decoder = nn.Sequential(
            nn.BatchNorm1d(code),
            nn.Linear(code, 128),
            nn.GELU(),
            nn.Linear(128, 3 * points),
            nn.Unflatten(1, (points, 3)),
        )

    def forward(self, clouds: Tensor) -> Tensor:
        return self.decoder(self.per_point(clouds[:, :_ENCODED_POINTS]).max(dim=1).values)


def train(model: nn.Module, loss: nn.Module, clouds: Tensor, steps: int) -> None:
    """Fit the model to rebuild (clouds, N, 3) training clouds, showing a progress bar."""
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    # A short warm-up, then a straight line to zero.
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: min((i + 1) / 20, 1 - i / steps))
    batches = torch.randint(len(clouds), (steps, _BATCH)).to(clouds.device)
    model.train()
    progress = tqdm(batches, f"{type(loss).__name__:11}", unit="step", mininterval=0.5)
    for step, batch in enumerate(progress):
        target = clouds[batch]
        value = loss(model(target), target)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        schedule.step()
        if step % _REPORT_EVERY == 0:
            progress.set_postfix(loss=f"{value.item():.4f}", refresh=False)


@torch.no_grad()
def reconstruct(model: nn.Module, clouds: Tensor) -> Tensor:
    return model.eval()(clouds)
