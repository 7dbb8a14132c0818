"""Chamfer and earth mover's distances for PyTorch, with Flemme's losses and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _moved  # noqa: F401

if TYPE_CHECKING:
    from .distances.chamfer import Neighbors, chamfer_distance, nearest, nearest_both_ways
    from .distances.emd import Matching, Plan, earth_movers_distance, match
    from .metrics.sets.matrix import pairwise
    from .ops import backends
    from .ops.notices import ConvergenceWarning

__all__ = [
    "ConvergenceWarning",
    "Matching",
    "Neighbors",
    "Plan",
    "backends",
    "chamfer_distance",
    "earth_movers_distance",
    "match",
    "nearest",
    "nearest_both_ways",
    "pairwise",
]

_HOMES = {
    **dict.fromkeys(("Neighbors", "chamfer_distance", "nearest", "nearest_both_ways"), "distances.chamfer"),
    **dict.fromkeys(("Matching", "Plan", "earth_movers_distance", "match"), "distances.emd"),
    "ConvergenceWarning": "ops.notices",
    "backends": "ops",
    "pairwise": "metrics.sets.matrix",
}
_SUBPACKAGES = ("config", "io", "losses", "metrics", "shapes")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    if name in _SUBPACKAGES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return globals().setdefault(name, getattr(import_module(f".{_HOMES[name]}", __name__), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
