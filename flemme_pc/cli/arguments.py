"""The command line's options and help."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

CLOUD_METRICS = "CD,CD-L2,FScore,Hausdorff"
MASK_METRICS = "Dice,mIoU,ACC,HD95"
IMAGE_METRICS = "MSE,PSNR,SSIM"
MESH_SAMPLES = 100_000
MESH_SAMPLES_FOR_EMD = 10_000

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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"flemme-pc: error: {message} (see '{self.prog} --help')\n")


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} up, got {text!r}")
        return int(text)

    return integer


def _picture(*suffixes: str) -> Callable[[str], Path]:
    """Checks a picture's path before the work that fills it."""

    def picture(text: str) -> Path:
        path = Path(text)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"must end in {' or '.join(suffixes)}, got {text!r}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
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
    command("info", "show versions and back ends, and check each GPU against the CPU")
    _add_demo_options(demo)
    _add_compare_options(compare)
    for each in (demo, compare):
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


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("x", type=Path, metavar="X", help="the prediction, or a folder of them")
    parser.add_argument("y", type=Path, metavar="Y", help="the target, or a folder with the same names")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--metrics", metavar="LIST", help="names between commas, each with any :option=value")
    add("--config", type=Path, metavar="FILE", help="take the evaluation_metrics of a Flemme YAML file")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--csv", action="store_true", help="print CSV, and any notes on standard error")

    add = parser.add_argument_group("clouds and meshes").add_argument
    add("--threshold", type=float, metavar="LENGTH", help="of FScore (default: 0.01)")
    add(
        "--normalize", action="store_true", help="move and scale both, so that the target fills the unit ball"
    )
    add(
        "--samples",
        type=_at_least(1),
        metavar="N",
        help="sample meshes to N points, and thin larger clouds to N (default: whole clouds; "
        f"{MESH_SAMPLES:,} for a mesh, or {MESH_SAMPLES_FOR_EMD:,} with EMD)",
    )
    add("--vertices", action="store_true", help="take a mesh's vertices, instead of sampling it by area")
    add(
        "--plot",
        type=_picture(".png", ".pdf", ".svg"),
        metavar="FILE",
        help="draw both clouds, each point coloured by its error",
    )
    add("--up", choices=list("xyz"), help="the plot's vertical axis (default: z for a flat scan, else y)")
    add("--view", type=float, nargs=2, metavar=("AZIMUTH", "ELEVATION"), help="the plot's camera, in degrees")

    add = parser.add_argument_group("images and masks").add_argument
    add(
        "--foreground-above",
        type=float,
        metavar="LEVEL",
        help="turn the prediction into a mask at this level",
    )
    add(
        "--channel-dim",
        type=int,
        metavar="AXIS",
        help="of a NumPy or TIFF prediction (default: a last or first axis no longer than 4)",
    )
