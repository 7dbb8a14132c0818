"""`flemme-pc info`: what is installed, and whether each GPU agrees with the CPU."""

import platform
from importlib import metadata

import torch

from flemme_pc import backends, match, ops, shapes
from flemme_pc.cli.text import describe, table
from flemme_pc.distances.chamfer import nearest_both_ways

_EXTRAS = {
    "files": ("laspy", "lazrs", "python-neo-lzf", "tifffile", "imagecodecs"),
    "plot": ("matplotlib",),
}
# One size for each kind of neighbour search: brute force, and a tree.
_CHECKED_SIZES = (1000, 20_000)


def run() -> int:
    built = backends()
    rows = [
        ["flemme_pc", _version("flemme_pc")],
        ["Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"],
        ["torch", torch.__version__],
        ["NumPy", _version("numpy")],
        *(
            [f"[{extra}]", ", ".join(f"{name} {_version(name)}" for name in names)]
            for extra, names in _EXTRAS.items()
        ),
        ["CPU back end", f"{built['cpu']}, {torch.get_num_threads()} threads"],
        ["CUDA back end", built.get("cuda", f"not built. {ops.native.WHY_NO_CUDA}")],
    ]
    faults = []
    for index in range(torch.cuda.device_count()):
        fault = find_fault(torch.device("cuda", index))
        rows.append(
            [f"GPU {index}", f"{torch.cuda.get_device_name(index)}: {fault or 'agrees with the CPU'}"]
        )
        faults.append(fault)
    if not faults:
        rows.append(["GPU", "none that torch can use"])
    print(table(rows))
    return 1 if any(faults) and "cuda" in built else 0


def find_fault(device: torch.device) -> str | None:
    """Why our kernels cannot run on the device, or how its neighbours or EMD differ from the CPU's."""
    try:
        if obstacle := ops.find_obstacle(device):
            return f"unused, so distances are computed on the CPU. {obstacle}"
        for size in _CHECKED_SIZES:
            x, y = torch.from_numpy(shapes.sample_shapes(4, size)).chunk(2)
            sides = zip(nearest_both_ways(x, y), nearest_both_ways(x.to(device), y.to(device)), strict=True)
            if not all(torch.equal(expected.index, found.index.cpu()) for expected, found in sides):
                return f"FAILED: the nearest neighbours of {size} points differ from the CPU's"
        x, y = x[:, : _CHECKED_SIZES[0]], y[:, : _CHECKED_SIZES[0]]
        expected, found = match(x, y), match(x.to(device), y.to(device))
        overlap = (found.lower_bound.cpu() <= expected.cost) & (expected.lower_bound <= found.cost.cpu())
        if not (overlap & found.converged.cpu()).all():
            return "FAILED: the EMD lies outside the CPU's certificate"
    except RuntimeError as error:
        return f"FAILED: {describe(error)}"
    return None


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
