"""The native operations on tensors. This is the only package that handles addresses.

The operators return indices, so they need no autograd rules. Their contracts are in csrc/*/contract.h.
"""

from .costs import mean_cost, mean_cost_gradient
from .fallback import find_obstacle, has_backend, to_backend, warn_of_fallback
from .matching import auction, auction_kernel, may_split_mass
from .native import backends
from .search import nearest, nearest_kernel, nearest_of_selection

__all__ = [
    "auction",
    "auction_kernel",
    "backends",
    "find_obstacle",
    "has_backend",
    "may_split_mass",
    "mean_cost",
    "mean_cost_gradient",
    "nearest",
    "nearest_kernel",
    "nearest_of_selection",
    "to_backend",
    "warn_of_fallback",
]
