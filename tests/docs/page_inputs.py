"""Small stand-ins for the files and objects that the examples take to be the reader's own."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from flemme_pc import shapes

laspy, trimesh, Image = map(pytest.importorskip, ("laspy", "trimesh", "PIL.Image"))

DATA = Path(os.environ["FLEMME_PC_DATA"]).resolve() if os.environ.get("FLEMME_PC_DATA") else None


def write_files(folder):
    clouds = shapes.sample_shapes(12, 128)
    for name, cloud in zip(("lidar_source.ply", "lidar_target.ply"), clouds, strict=False):
        if DATA:
            shutil.copyfile(DATA / "scans" / name, folder / name)
        else:
            trimesh.PointCloud(cloud).export(folder / name)
    trimesh.creation.box().export(folder / "part.stl")
    scan = laspy.create()
    scan.xyz = clouds[0]
    scan.write(folder / "scan.laz")

    np.save(folder / "generated.npy", clouds[:6])
    np.savez(folder / "reference.npz", points=clouds[6:])
    for name, part in (("generated", clouds[:6]), ("reference", clouds[6:])):
        (folder / name).mkdir()
        for number, cloud in enumerate(part):
            np.savetxt(folder / name / f"{number}.xyz", cloud)

    mask = np.pad(np.full((6, 6), 255, np.uint8), 5)
    Image.fromarray(mask).save(folder / "mask.png")
    for name, shift in (("TRUTH", 0), ("PREDICTION", 1)):
        (folder / name).mkdir()
        Image.fromarray(np.roll(mask, shift)).save(folder / name / "0.png")


def write_generation_sets(folder):
    """The sets that the page on generation makes in its first example."""
    np.save(folder / "generated.npy", shapes.sample_shapes(100, 2048, seed=1))
    np.savez(folder / "reference.npz", points=shapes.sample_shapes(100, 2048, seed=2))


def gives_the_figures_of(command):
    """The demo runs for only a few steps here, and the real scans are there only with FLEMME_PC_DATA."""
    return not (command.startswith("flemme-pc demo") or ("lidar_source.ply" in command and not DATA))


def names_given_to(page):
    if page != "docs/configuration.md":
        return {}
    images = torch.rand(2, 1, 8, 8)
    masks = (images > 0.5).float()
    model = torch.nn.Conv2d(1, 1, 1)
    return {"model": model, "images": images, "masks": masks, "validation": [(images, masks)]}
