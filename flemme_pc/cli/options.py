"""The parsed options of each command. `arguments.py` says what they mean."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DemoOptions:
    device: str | None
    seed: int
    meshes: Path | None
    steps: int
    points: int
    output: Path


@dataclass(frozen=True)
class ScoringOptions:
    device: str | None
    seed: int
    json: bool
    csv: bool
    normalize: bool
    samples: int | None
    vertices: bool


@dataclass(frozen=True)
class GenerationOptions(ScoringOptions):
    generated: Path
    reference: Path
    distance: str
    backend: str | None


@dataclass(frozen=True)
class CompareOptions(ScoringOptions):
    x: Path
    y: Path
    metrics: str | None
    config: Path | None
    threshold: float | None
    plot: Path | None
    up: str | None
    view: list[float] | None
    foreground_above: float | None
    channel_dim: int | None


OPTIONS = {"demo": DemoOptions, "generation": GenerationOptions, "compare": CompareOptions}
