"""Trains with every point-cloud loss for 10,000 steps, and prints the peak memory so far as it goes."""

import argparse

import torch
import workloads
from timing import watch_memory

from flemme_pc.losses import ChamferLoss, DensityAwareChamferLoss, EMDLoss

STEPS, STEPS_PER_LINE = 10_000, 1000
BATCH, POINTS = 4, 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device

    torch.manual_seed(0)
    pairs = [workloads.pair("cross", POINTS, POINTS, seed=seed) for seed in range(BATCH)]
    x, y = (torch.stack([torch.tensor(pair[side]) for pair in pairs]).to(device) for side in (0, 1))
    x.requires_grad_()
    optimizer = torch.optim.Adam([x], lr=1e-3)
    losses = [ChamferLoss(), EMDLoss(), DensityAwareChamferLoss()]
    peak = watch_memory(device)
    for step in range(1, STEPS + 1):
        # Sizes that change from step to step are what fragments a heap.
        lengths = torch.randint(POINTS // 2, POINTS + 1, (BATCH,)) if step % 4 == 0 else None
        target = y + 0.01 * torch.randn_like(y)
        total = sum(loss(x, target, y_lengths=lengths) for loss in losses)
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        if step % STEPS_PER_LINE == 0:
            print(f"step {step:6}   loss {total.item():.4f}   peak {peak():.1f} MB", flush=True)


if __name__ == "__main__":
    main()
