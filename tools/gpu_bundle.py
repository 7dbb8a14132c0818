"""Stage in .gpu-bundle/ what gpu_check.py needs on a machine with no network: peers, oracles and clouds."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import workloads

BUNDLE = Path(__file__).resolve().parents[1] / ".gpu-bundle"
# A machine that is sent the checkout may take 64 MiB in all.
_MAX_MEBIBYTES = 56
_BINARY_WHEELS = ("pot",)
_PURE_PACKAGES = ("geomloss==0.3.1", "torch-linear-assignment==0.1.0", "torchbvh==0.3.4")
_COMPILED_THERE = ("chamferdist==1.0.3",)


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=True)


def stage_clouds(data: Path, destination: Path) -> None:
    """Meshes that need no library to read travel as they are, since the largest cases need 2e6 samples."""
    workloads.stage(data, destination)
    for mesh in (data / "meshes").iterdir():
        if mesh.suffix.lower() in (".obj", ".off", ".stl"):
            (destination / "meshes" / f"{mesh.stem}.npy").unlink(missing_ok=True)
            shutil.copyfile(mesh, destination / "meshes" / mesh.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with meshes/ and scans/; by default built-in shapes"
    )
    parser.add_argument("--python-version", default="3.12", help="of the GPU machine (default: 3.12)")
    parser.add_argument("--machine", default="x86_64", help="its processor (default: x86_64)")
    arguments = parser.parse_args()
    shutil.rmtree(BUNDLE, ignore_errors=True)
    target = [f"--platform=manylinux_2_{glibc}_{arguments.machine}" for glibc in (17, 24, 27, 28)]
    target += ["--only-binary=:all:", f"--python-version={arguments.python_version}"]
    pip("download", "--no-deps", "--dest", BUNDLE / "wheels", *target, *_BINARY_WHEELS)
    pip("wheel", "--no-deps", "--wheel-dir", BUNDLE / "wheels", *_PURE_PACKAGES)
    # Its setup.py imports torch, so its metadata is read in this environment.
    pip("install", "setuptools", "wheel")
    pip("download", "--no-deps", "--no-build-isolation", "--dest", BUNDLE / "sources", *_COMPILED_THERE)
    if arguments.data:
        stage_clouds(arguments.data, BUNDLE / "data")
    size = sum(path.stat().st_size for path in BUNDLE.rglob("*") if path.is_file()) / 2**20
    if size > _MAX_MEBIBYTES:
        sys.exit(
            f"{BUNDLE} takes {size:.0f} MiB, over the limit of {_MAX_MEBIBYTES}: use fewer meshes or scans"
        )
    print(f"Staged {size:.0f} MiB in {BUNDLE}. Copy it with the checkout, and run `make gpu-check` there.")


if __name__ == "__main__":
    main()
