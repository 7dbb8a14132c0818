"""`flemme-pc demo`: train one autoencoder with each loss."""

import os
import time

import torch
from torch import Tensor

from flemme_pc import chamfer_distance, earth_movers_distance
from flemme_pc.cli.devices import choose_device
from flemme_pc.cli.options import DemoOptions
from flemme_pc.cli.text import printable, table
from flemme_pc.demo import data
from flemme_pc.demo.training import Autoencoder, reconstruct, train
from flemme_pc.losses import ChamferLoss, EMDLoss
from flemme_pc.plot.gallery import save_gallery


def run(options: DemoOptions) -> int:
    device = choose_device(options.device)
    if not os.access(options.output.parent, os.W_OK):
        raise ValueError(f"cannot write {options.output}: choose another place with --output")
    if options.meshes:
        clouds = data.from_meshes(options.meshes, options.points, options.seed)
    else:
        clouds = data.built_in(options.points, options.seed)
    training, held_out = (torch.from_numpy(part).to(device) for part in (clouds.training, clouds.held_out))
    print(f"Data: {printable(clouds.description)}.")
    print(f"Training on {device}, {options.points} points a cloud.", flush=True)

    def new_model() -> Autoencoder:
        torch.manual_seed(options.seed)  # both losses get the same start and the same batches
        return Autoencoder(options.points).to(device)

    rows: list[list[str | float]] = [
        ["held-out mean", "Chamfer", "EMD", "seconds"],
        ["before training", *_scores(reconstruct(new_model(), held_out), held_out), ""],
    ]
    pictured = {"input": held_out}
    for loss in (ChamferLoss(), EMDLoss()):
        name, model, start = type(loss).__name__, new_model(), time.perf_counter()
        train(model, loss, training, options.steps)
        seconds = round(time.perf_counter() - start, 1)
        pictured[name] = reconstruct(model, held_out)
        rows.append([f"after {name}", *_scores(pictured[name], held_out), seconds])
    print(f"\n{table(rows)}\n\nChamfer and EMD are mean distances, unsquared, in the unit ball.")
    save_gallery(options.output, {k: v[: clouds.pictured].cpu().numpy() for k, v in pictured.items()})
    print(f"Saved {printable(str(options.output))}. Rows: held-out {', then '.join(pictured)}.")
    return 0


def _scores(x: Tensor, y: Tensor) -> list[float]:
    distances = chamfer_distance(x, y, squared=False), earth_movers_distance(x, y)
    return [round(distance.mean().item(), 4) for distance in distances]
