"""Chamfer and earth mover's distances for PyTorch, with Flemme's losses and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._warnings import ConvergenceWarning
    from .chamfer import Neighbors, chamfer_distance, nearest
    from .emd import Matching, Plan, earth_movers_distance, match
    from .ops import backends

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
]

_SUBPACKAGES = ("config", "io", "losses", "metrics", "shapes")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    if name in _SUBPACKAGES:
        return import_module(f".{name}", __name__)
    if name in __all__:
        for module in ("chamfer", "emd", "ops", "_warnings"):
            members = vars(import_module(f".{module}", __name__))
            globals().update({public: members[public] for public in __all__ if public in members})
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
