"""How far MSN's and PyTorchEMD's matchings lie from the optimum, on dense restatements of their methods.

python benchmarks/emd_bias.py [--data FOLDER]
"""

import argparse
from functools import partial
from pathlib import Path

import torch
import workloads
from clouds.fixed_auction import fixed_auction_emd
from torch import Tensor

import flemme_pc

# Of exp(−sharpness · d²), in the clouds' own units. The last pass spreads what is left evenly.
SHARPNESS = [4.0**power for power in range(7, -2, -1)] + [0.0]


def soft_matching_cost(x: Tensor, y: Tensor) -> Tensor:
    """The (B,) total squared cost of PyTorchEMD's soft matching, for clouds of one size.

    In each pass a point offers its remaining mass to the targets, by closeness and by the room they have
    left. A target that is offered too much takes the same share of every offer.
    """
    lengths = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    plan = torch.zeros_like(lengths)
    mass, room = torch.ones_like(lengths[:, :, :1]), torch.ones_like(lengths[:, :1])
    for sharpness in SHARPNESS:
        appeal = room * torch.exp(-sharpness * lengths**2)
        offers = mass * appeal / (appeal.sum(2, keepdim=True) + 1e-9)
        offered = offers.sum(1, keepdim=True)
        taken = offers * (room / (offered + 1e-9)).clamp(max=1)
        plan += taken
        mass, room = (mass - taken.sum(2, keepdim=True)).relu(), (room - offered).relu()
    return (plan * lengths**2).sum((1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder with meshes/; by default, built-in shapes")
    data, points, names = parser.parse_args().data, 2048, ("near", "cross", "blob")
    methods = {  # each with whether its cost is squared
        "MSN, `eps=0.005, iters=50`": (partial(fixed_auction_emd, eps=0.005, rounds=50), False),
        "MSN, `eps=0.002, iters=10000`": (partial(fixed_auction_emd, eps=0.002, rounds=10_000), False),
        "PyTorchEMD": (lambda x, y: soft_matching_cost(x, y) / points, True),
    }
    print(f"| restatement of | {' | '.join(names)} |\n|---|---|---|---|")
    for method, (estimate, squared) in methods.items():
        cells = []
        for name in names:
            # Halved, so that they fit the unit cube that MSN asks for.
            x, y = (torch.from_numpy(c) / 2 for c in workloads.batch(name, 2, points, seed=0, data=data))
            exact = flemme_pc.earth_movers_distance(x, y, squared=squared, rtol=1e-5, iters=None)
            cells.append(f"{(estimate(x, y) / exact - 1).mean():+.1%}")
        print(f"| {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
