"""Train a tiny segmenter on noisy discs from a Flemme YAML file, and keep its best checkpoint.

python examples/train_segmenter.py [examples/segmenter.yaml] [--directory checkpoints]
"""

import argparse
from pathlib import Path

import torch
import yaml
from torch import nn

from flemme_pc.config import load


def noisy_discs(count, device, side=32):
    """(count, 1, side, side) images, and their masks."""
    pixels = torch.cartesian_prod(*[torch.arange(side)] * 2).view(side, side, 2)
    centres, radii = side * (0.2 + 0.6 * torch.rand(count, 1, 1, 1, 2)), 4 + 5 * torch.rand(count, 1, 1, 1)
    masks = ((pixels - centres).norm(dim=-1) < radii).float()
    return (masks + 0.7 * torch.randn_like(masks)).to(device), masks.to(device)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).with_name("segmenter.yaml"))
    parser.add_argument("--directory", type=Path, help="instead of the file's check_point_dir")
    arguments = parser.parse_args()
    settings = yaml.safe_load(arguments.file.read_bytes())
    config = load(settings)
    directory = arguments.directory or settings["check_point_dir"]

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    (images, masks), (test_images, test_masks) = noisy_discs(128, device), noisy_discs(32, device)
    layers = nn.Conv2d(1, 8, 5, padding=2), nn.ReLU(), nn.Conv2d(8, 8, 5, padding=2), nn.ReLU()
    model = nn.Sequential(*layers, nn.Conv2d(8, 1, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

    for epoch in range(1, settings["max_epoch"] + 1):
        for batch in torch.randperm(len(images)).split(8):
            optimizer.zero_grad()
            config.loss(model(images[batch]), masks[batch]).backward()
            optimizer.step()

        config.evaluator.reset()
        with torch.no_grad():
            config.evaluator.update(model(test_images), test_masks)
        scores = config.evaluator.compute()
        saved = config.best.update(scores, {"epoch": epoch, "model": model.state_dict()}, directory)
        report = "  ".join(f"{name} {value:.4f}" for name, value in scores.items())
        print(f"epoch {epoch}  {report}{'  saved' if saved else ''}")


if __name__ == "__main__":
    main()
