"""The native operations on tensors. This is the only package that handles addresses and streams.

The operators return indices, so they need no autograd rules. Their contracts are in csrc/*/contract.h.
"""

from .costs import mean_cost, mean_cost_gradient, partner_costs
from .fallback import find_obstacle, to_backend, warn_of_fallback
from .matching import auction, may_split_mass
from .modes import are_ordinary, is_eager
from .native import Cost, Verdict, backends
from .search import Partners, SearchOptions, nearest, nearest_of_selection
