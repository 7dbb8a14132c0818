"""Results as a JSON file, and as part of a page."""

import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path

import torch

import flemme_pc

from . import tables
from .contender import CORES
from .race import Row
from .suites import Target

_LIBRARIES = (
    *("torch", "scipy", "pykdtree", "napf", "open3d", "point-cloud-utils", "pot", "geomloss"),
    *("chamferdist", "torchbvh", "torch-linear-assignment"),
)
_MARKS = "<!-- results -->", "<!-- end of results -->"


@dataclass
class Results:
    """`machines` describes each suite's hardware and software."""

    machines: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text(encoding="utf-8"))
        return cls(
            saved["machines"], [Row(**row | {"target": Target(**row["target"])}) for row in saved["rows"]]
        )

    def write(self, path: Path) -> None:
        rows = [asdict(row) | {"target": row.target._asdict()} for row in self.rows]
        text = json.dumps({"machines": self.machines, "rows": rows}, indent=1, ensure_ascii=False)
        draft = path.with_name(path.name + ".new")  # so that a run that is stopped leaves a whole file
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)

    def record(self, row: Row) -> None:
        """Takes the place of an earlier row of the same case."""
        by_case = {(r.suite, r.call, r.size, r.workload): r for r in (*self.rows, row)}
        self.rows = list(by_case.values())

    def update_page(self, path: Path) -> None:
        page = path.read_text(encoding="utf-8")
        parts = re.split("|".join(_MARKS), page)
        if len(parts) != 3:
            raise ValueError(f"{path} must hold {_MARKS[0]} and {_MARKS[1]} once each")
        machines = [f"Measured on {machine}." for machine in dict.fromkeys(self.machines.values())]
        body = "\n\n".join([_MARKS[0], *machines, tables.sections(self.rows), _MARKS[1]])
        path.write_text(parts[0] + body + parts[2], encoding="utf-8")


def describe_machine(devices: Sequence[str]) -> str:
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        processor = next(iter(re.findall(r"model name\s*: (.*)", cpuinfo.read_text())), processor)
    hardware = f"{CORES} cores of {processor} ({flemme_pc.backends()['cpu']})"
    if "cuda" in devices:
        hardware = f"{torch.cuda.get_device_name()} and {hardware}"
    installed = {(found.name or "").lower().replace("_", "-"): found.version for found in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _LIBRARIES if name in installed)
    return f"{hardware}, with Python {platform.python_version()}, {versions}"
