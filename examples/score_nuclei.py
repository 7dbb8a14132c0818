"""Score nuclei as the 2018 Data Science Bowl did, and draw truth, prediction, hits and misses.

    python examples/score_nuclei.py [TRUTH_FOLDER [PREDICTION_FOLDER]] [--output nuclei.png]

A folder holds one PNG per object. Without a prediction, the truth stands in for one: it loses its
twentieth mask and moves two pixels up and left. Without either, the masks are built in.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Patch

from flemme_pc.metrics import InstanceAP

COLOURS = {"hit": (0.0, 0.62, 0.45), "missed": (0.34, 0.71, 0.91), "spurious": (0.9, 0.4, 0.0)}


def read_masks(folder):
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() == ".png" and file.name[0] != ".")
    if not files:
        raise ValueError(f"{folder} holds no PNG files")
    masks = [np.atleast_3d(plt.imread(file))[..., :3].any(-1) for file in files]
    for file, mask in zip(files, masks, strict=True):
        if mask.shape != masks[0].shape:
            raise ValueError(f"{file} has shape {mask.shape}, but {files[0]} has {masks[0].shape}")
    return np.stack(masks)


def built_in_masks():
    """Twenty-five ellipses on a jittered grid."""
    random = np.random.default_rng(0)
    centres = np.indices((5, 5)).reshape(2, -1).T * 48 + 32 + random.uniform(-9, 9, (25, 2))
    radii = random.uniform(4, 11, (25, 1)) * random.uniform(0.8, 1.3, (25, 2))
    pixels = np.indices((256, 256)).transpose(1, 2, 0)
    return np.linalg.norm((pixels - centres[:, None, None]) / radii[:, None, None], axis=-1) < 1


def imitate_prediction(truth):
    kept = truth[np.arange(len(truth)) != 19]
    return np.pad(kept[:, 2:, 2:], [(0, 0), (0, 2), (0, 2)])


def paint(masks, colours):
    picture = np.zeros((*masks[0].shape, 3))
    for mask, colour in zip(masks, colours, strict=True):
        picture[mask] = colour
    return picture


def draw(predicted, truth, threshold, title, output):
    hits = InstanceAP(channel_dim=0).matches(predicted, truth, threshold)
    missed = [mask for index, mask in enumerate(truth) if index not in hits.values()]
    outcomes = ["missed"] * len(missed) + ["hit" if i in hits else "spurious" for i in range(len(predicted))]
    palette = plt.get_cmap("tab20")
    pictures = {
        name: paint(masks, [palette(index % 20)[:3] for index in range(len(masks))])
        for name, masks in [(f"truth: {len(truth)}", truth), (f"prediction: {len(predicted)}", predicted)]
    }
    pictures[f"IoU > {threshold}: {len(hits)} hits"] = paint(
        [*missed, *predicted], map(COLOURS.get, outcomes)
    )
    height, width = truth.shape[1:]
    figure, axes = plt.subplots(1, 3, figsize=(13, 4.3 * height / width + 1), layout="constrained")
    for panel, (name, picture) in zip(axes, pictures.items(), strict=True):
        panel.imshow(picture, interpolation="nearest")
        panel.set_title(name)
        panel.set_axis_off()
    legend = [Patch(color=colour, label=outcome) for outcome, colour in COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower right", ncols=3)
    figure.suptitle(title)
    figure.savefig(output, dpi=150)
    plt.close(figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("truth", nargs="?", type=Path)
    parser.add_argument("prediction", nargs="?", type=Path)
    parser.add_argument("--threshold", type=float, default=0.5, help="the IoU that the picture shows")
    parser.add_argument("--output", type=Path, default=Path("nuclei.png"))
    arguments = parser.parse_args()
    try:
        truth = read_masks(arguments.truth) if arguments.truth else built_in_masks()
        predicted = read_masks(arguments.prediction) if arguments.prediction else imitate_prediction(truth)
        table = InstanceAP(channel_dim=0).table(predicted, truth)
        title = f"InstanceAP {table.score:.4f}"
        draw(predicted, truth, arguments.threshold, title, arguments.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{table}\n{title}; drawn in {arguments.output}")


if __name__ == "__main__":
    main()
