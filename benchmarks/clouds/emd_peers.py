"""Other libraries' earth mover's distance."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from timing import keep_freed_memory
from torch import Tensor

from .contender import Answer, Contender, Job, as_loss, both_ways, partners, spread
from .fixed_auction import fixed_auction_emd

# From a cost matrix to the least mean cost, and each row's column in a plan that reaches it.
Solver = Callable[[np.ndarray], tuple[float, np.ndarray]]


def _pot(costs: np.ndarray) -> tuple[float, np.ndarray]:
    import ot

    masses = (ot.unif(size) for size in costs.shape)
    plan, log = ot.emd(*masses, costs, numItermax=10**9, log=True)  # the default stops short of the optimum
    return log["cost"], plan.argmax(1)


def _scipy(costs: np.ndarray) -> tuple[float, np.ndarray]:
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(costs)
    return costs[rows, columns].mean(), columns


def _exact(solver: Solver, x: Tensor, y: Tensor, *, pooled: bool) -> Job:
    from scipy.spatial.distance import cdist

    def read(solutions: list[tuple[float, np.ndarray]]) -> Answer:
        values, indices = (np.array(part) for part in zip(*solutions, strict=True))
        if x.shape != y.shape:
            return Answer(values)
        away = x.double() - partners(y, torch.from_numpy(indices)).double()
        return Answer(values, torch.nn.functional.normalize(away, dim=2, eps=1e-300).numpy())

    return Job(spread(lambda a, b: solver(cdist(a, b)), list(x.numpy()), list(y.numpy()), pooled), read)


def _scipy_loss(x: Tensor, y: Tensor) -> Tensor:
    from scipy.spatial.distance import cdist

    index = np.stack([_scipy(cdist(a, b))[1] for a, b in zip(x.detach().numpy(), y.numpy(), strict=True)])
    return (x - partners(y, torch.from_numpy(index))).norm(dim=2).mean(1)


def _linear_assignment(x: Tensor, y: Tensor) -> Job:
    from torch_linear_assignment import batch_linear_assignment

    def loss(x: Tensor, y: Tensor) -> Tensor:
        # The product form of cdist is quicker, but its rounding would change the matching.
        costs = sum((x.detach()[:, :, None, axis] - y[:, None, :, axis]) ** 2 for axis in range(x.shape[2]))
        return (x - partners(y, batch_linear_assignment(costs.sqrt_()))).norm(dim=2).mean(1)

    return as_loss(loss, x, y)


def _geomloss(blur: float, scaling: float, x: Tensor, y: Tensor) -> Job:
    from geomloss import SamplesLoss

    keep_freed_memory()  # or most of its time goes to mapping fresh pages for each temporary matrix
    return as_loss(SamplesLoss("sinkhorn", p=1, blur=blur, scaling=scaling, backend="tensorized"), x, y)


def geomloss(blur: float, scaling: float) -> Contender:
    prepare = partial(_geomloss, blur, scaling)
    return Contender(f"geomloss (blur={blur:g}, scaling={scaling:g})", prepare, max_matrix=2**27)


def fixed_auction(eps: float, rounds: int) -> Contender:
    prepare = partial(as_loss, partial(fixed_auction_emd, eps=eps, rounds=rounds))
    return Contender(f"fixed-ε auction in torch (ε={eps:g}, {rounds} rounds)", prepare)


# Neither solver has threads of its own, so one pair after another is quicker only on tiny clouds.
POT_IN_TURN, POT = both_ways("POT", partial(_exact, _pot), is_exact=True)
SCIPY_IN_TURN, SCIPY = both_ways("SciPy assignment", partial(_exact, _scipy), is_exact=True)
SCIPY_WITH_GRADIENTS = Contender(
    "SciPy assignment, torch's backward", partial(as_loss, _scipy_loss), is_exact=True
)
LINEAR_ASSIGNMENT = Contender("torch-linear-assignment", _linear_assignment, is_exact=True)
