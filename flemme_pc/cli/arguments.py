"""The command line's options and help."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

CLOUD_METRICS = "CD,CD-L2,FScore,Hausdorff"
MASK_METRICS = "Dice,mIoU,ACC,HD95"
IMAGE_METRICS = "MSE,PSNR,SSIM"
MESH_SAMPLES = 100_000
MESH_SAMPLES_FOR_EMD = 10_000
MESH_SAMPLES_FOR_SETS = 2048

_COMPARE_NOTES = f"""\
metrics:
  clouds, meshes   CD CD-L1 CD-L2 FScore Hausdorff DCD EMD        default {CLOUD_METRICS}
  masks, labels    Dice mIoU ACC HD HD95 ASSD SegARI InstanceAP   default {MASK_METRICS}
  images           MSE PSNR SSIM                                  default {IMAGE_METRICS}

files:
  clouds, meshes   PLY PCD OBJ OFF STL XYZ PTS CSV TXT NPY NPZ LAS LAZ, KITTI .bin
  images, masks    PNG TIFF JPEG BMP NPY NPZ

examples:
  flemme-pc compare scan.ply truth.obj --normalize --plot errors.png
  flemme-pc compare predicted/ truth/ --metrics CD-L2,FScore:threshold=0.02 --csv
  flemme-pc compare masks/ labels/ --config train.yaml --json
"""

_GENERATION_NOTES = """\
scores, for each distance:
  MMD     the mean distance from a reference to its nearest generated cloud; lower is better
  COV     the share of references that are nearest to some generated cloud; higher is better
  1-NNA   the share of clouds whose nearest other cloud is in their own set; 0.5 is best
  JSD is given too, if the clouds lie about the ball of radius 0.5, or with --normalize.

distances:
  CD CD-L1 CD-L2 FScore Hausdorff DCD EMD

examples:
  flemme-pc generation samples.npy test_set/ --distance CD-L2 --json
  torchrun --nproc-per-node 8 -m flemme_pc generation samples.npy test_set.npy
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"flemme-pc: error: {message} (see '{self.prog} --help')\n")


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**63:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to 2^63 - 1, got {text!r}")
        return int(text)

    return integer


def _finite(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise argparse.ArgumentTypeError(f"must be a finite number, with a point for decimals, got {text!r}")


def _picture(*suffixes: str) -> Callable[[str], Path]:
    """Checks a picture's path before the work that fills it."""

    def picture(text: str) -> Path:
        path = Path(text)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"must end in {' or '.join(suffixes)}, got {text!r}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
        if path.is_dir():
            raise argparse.ArgumentTypeError(f"{text!r} is a folder")
        return path

    return picture


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="flemme-pc", description="Chamfer and earth mover's distances, and image metrics.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, notes: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=notes,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    demo = command("demo", "train a small autoencoder with each loss; print scores, save a picture")
    compare = command("compare", "score a prediction against a target: two files or folders", _COMPARE_NOTES)
    generation = command(
        "generation", "score a set of generated clouds against references: MMD, COV, 1-NNA", _GENERATION_NOTES
    )
    command("info", "show versions and back ends, and check each GPU against the CPU")
    _add_demo_options(demo)
    _add_compare_options(compare)
    _add_generation_options(generation)
    for each in (demo, compare, generation):
        each.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU where there is one)")
        each.add_argument("--seed", type=_at_least(0), default=0, help="of all random choices (default: 0)")
    return parser


def _add_demo_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "meshes", nargs="?", type=Path, metavar="FOLDER", help="train on these meshes, not on built-in shapes"
    )
    add("--steps", type=_at_least(1), default=2000, help="training steps per loss (default: %(default)s)")
    add("--points", type=_at_least(16), default=1024, help="points per cloud (default: %(default)s)")
    add(
        "--output",
        type=_picture(".png"),
        default="flemme_pc_demo.png",
        metavar="FILE",
        help="the picture (default: %(default)s)",
    )


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--csv", action="store_true", help="print CSV, and any notes on standard error")


def _add_sampling_options(add: Callable[..., object], for_meshes: str) -> None:
    add(
        "--samples",
        type=_at_least(1),
        metavar="N",
        help=f"sample meshes to N points, and thin larger clouds to N (default: whole clouds; {for_meshes})",
    )
    add("--vertices", action="store_true", help="take a mesh's vertices, instead of sampling it by area")


def _add_generation_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "generated",
        type=Path,
        metavar="GENERATED",
        help="a folder of clouds or meshes, or a (K, N, 3) .npy or .npz file",
    )
    add("reference", type=Path, metavar="REFERENCE", help="likewise")
    add(
        "--distance",
        default="CD-L2,EMD",
        metavar="LIST",
        help="names between commas, each with any :option=value (default: %(default)s)",
    )
    _add_output_options(parser)
    add("--normalize", action="store_true", help="move and scale each cloud on its own to fill the unit ball")
    _add_sampling_options(add, f"{MESH_SAMPLES_FOR_SETS} for a mesh")
    add(
        "--backend",
        choices=("gloo", "nccl"),
        help="of torch.distributed, under torchrun (default: nccl if each rank has its own GPU, else gloo)",
    )


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "x", type=Path, metavar="X", help="the prediction, or a folder or (K, N, 3) stack of them"
    )
    parser.add_argument(
        "y", type=Path, metavar="Y", help="the target, a folder with the same names, or a stack"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--metrics", metavar="LIST", help="names between commas, each with any :option=value")
    add("--config", type=Path, metavar="FILE", help="take the evaluation_metrics of a Flemme YAML file")
    _add_output_options(parser)

    add = parser.add_argument_group("clouds and meshes").add_argument
    add("--threshold", type=_finite, metavar="LENGTH", help="of FScore (default: 0.01)")
    add(
        "--normalize", action="store_true", help="move and scale both, so that the target fills the unit ball"
    )
    _add_sampling_options(add, f"{MESH_SAMPLES:,} for a mesh, or {MESH_SAMPLES_FOR_EMD:,} with EMD")
    add(
        "--plot",
        type=_picture(".png", ".pdf", ".svg"),
        metavar="FILE",
        help="draw both clouds, each point coloured by its error",
    )
    add("--up", choices=list("xyz"), help="the plot's vertical axis (default: z for a flat scan, else y)")
    add(
        "--view",
        type=_finite,
        nargs=2,
        metavar=("AZIMUTH", "ELEVATION"),
        help="the plot's camera, in degrees",
    )

    add = parser.add_argument_group("images and masks").add_argument
    add(
        "--foreground-above",
        type=_finite,
        metavar="LEVEL",
        help="turn the prediction into a mask at this level",
    )
    add(
        "--channel-dim",
        type=int,
        metavar="AXIS",
        help="of a NumPy or TIFF prediction (default: a last or first axis no longer than 4)",
    )
