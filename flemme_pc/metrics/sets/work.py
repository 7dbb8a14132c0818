"""Runs lists of pairs in batches, shared among the ranks of a process group."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, distributed
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from flemme_pc import ops
from flemme_pc.distances import costs
from flemme_pc.distances.chamfer import Neighbors, nearest_both_ways
from flemme_pc.metrics.clouds.base import EMD, NeighborMetric
from flemme_pc.metrics.sets.clouds import Batch, CloudSet
from flemme_pc.ops.notices import UNFINISHED

# A search takes about 50 bytes a point: 50 MB for each thread, and under 1 GB on a GPU.
_POINTS_PER_THREAD = 2**20
_MOST_POINTS = 2**24
# An auction takes this many times as much, which still leaves a GPU 1024 pairs of 2048 points at once.
_AUCTION_WEIGHT = 4
# Sorting pairs into batches takes about 100 bytes each.
_PAIRS_PER_PLAN = 2**19


class Work:
    """The distances between clouds i and j of a set, in float64 on the CPU.

    With a group, every rank must make the same calls. Each computes its share, and gets all the results.
    """

    def __init__(
        self, clouds: CloudSet, task: object, group: "distributed.ProcessGroup | None", progress: bool
    ) -> None:
        self.clouds, self._group = clouds, group
        self._rank, self._ranks = 0, 1
        if group is not None:
            if not isinstance(group, distributed.ProcessGroup):
                raise TypeError(f"group must be a process group that this rank belongs to, got {group!r}")
            self._rank, self._ranks = group.rank(), group.size()
            self._check_agreement(task)
        self._remaining = 0
        is_quiet = not progress or self._rank > 0
        self.bar = tqdm(total=0, unit="pair", delay=1, leave=False, disable=is_quiet or None)

    def neighbor_metrics(self, metrics: Sequence[NeighborMetric], i: Tensor, j: Tensor) -> Tensor:
        """A row for each of the metrics, which have one norm and share one search."""
        return self._run(partial(_neighbor_metrics, metrics), len(metrics), i, j, weight=1)

    def emd(self, metric: EMD, i: Tensor, j: Tensor) -> tuple[Tensor, Tensor]:
        """The costs and their lower bounds."""
        cost, lower_bound, verdict = self._run(
            lambda batch: metric.solve(batch.copied()), 3, i, j, weight=_AUCTION_WEIGHT
        )
        if (failed := verdict == UNFINISHED).any():
            raise metric.failure(lower_bound[failed][0].item(), cost[failed][0].item())
        return cost, lower_bound

    def expect(self, pairs: int) -> None:
        """Tells the progress bar how many pairs remain."""
        self._remaining, self.bar.total = pairs, self.bar.n + pairs

    def largest(self, values: Tensor) -> Tensor:
        """The largest of the ranks' values, on which they can all base the same decisions."""
        return values if self._group is None else self._reduce(values, distributed.ReduceOp.MAX)

    def _run(
        self, measure: Callable[[Batch], Sequence[Tensor]], rows: int, i: Tensor, j: Tensor, weight: int
    ) -> Tensor:
        if self.clouds.needs_gradient and self.clouds.is_plain:
            # The backward pass searches again, instead of keeping every index. torch.func forbids this.
            measure = partial(checkpoint, measure, use_reentrant=False, preserve_rng_state=False)
        points = _MOST_POINTS
        if self.clouds.device.type == "cpu":
            points = min(points, _POINTS_PER_THREAD * torch.get_num_threads())
        self.expect(max(len(i), self._remaining))
        values = torch.zeros(rows, len(i), dtype=torch.float64)
        stride = _PAIRS_PER_PLAN * self._ranks
        for start in range(self._rank, len(i), stride):
            mine = torch.arange(start, min(start + stride, len(i)), self._ranks)
            places, results = [], []
            for place, batch in self.clouds.batches(i[mine], j[mine], points // weight):
                places.append(mine[place])
                results.append(torch.stack([row.double() for row in measure(batch)]))
                done = min(len(place) * self._ranks, self._remaining)
                self._remaining -= done
                self.bar.update(done)
            values.index_copy_(1, torch.cat(places), torch.cat(results, 1).cpu())
        return values if self._group is None else self._reduce(values, distributed.ReduceOp.SUM)

    def _reduce(self, values: Tensor, operation: "distributed.ReduceOp.RedOpType") -> Tensor:
        if "cpu" not in distributed.get_backend_config(self._group):  # NCCL
            values = values.to(self.clouds.device if self.clouds.device.type == "cuda" else "cuda")
        distributed.all_reduce(values, operation, self._group)
        return values.cpu()

    def _check_agreement(self, task: object) -> None:
        if self.clouds.needs_gradient:
            raise ValueError("gradients do not cross a process group: detach the clouds, or give no group")
        checksum = zlib.crc32(repr(task).encode(), self.clouds.checksum())
        if self.largest(torch.tensor([checksum, -checksum])).sum():
            raise ValueError(
                "the ranks were given different clouds or distances: each needs the whole of both sets, "
                "in the same order"
            )


def _neighbor_metrics(metrics: Sequence[NeighborMetric], batch: Batch) -> list[Tensor]:
    x, y, norm = batch.x.points, batch.y.points, metrics[0].norm
    if costs.is_plain(x, y) and not (x.requires_grad or y.requires_grad):
        cost = costs.MANHATTAN if norm == 1 else costs.EUCLIDEAN
        found: Sequence[tuple[Tensor, Tensor]] = ops.nearest_of_selection(*batch.selected(), norm == 1, cost)
    else:
        x, y, x_lengths, y_lengths = batch.copied()
        found = nearest_both_ways(x, y, norm=norm, x_lengths=x_lengths, y_lengths=y_lengths)
    # Summed in float64 and then rounded, equal pairs tie whatever order the sums were taken in.
    to_y, to_x = (Neighbors(distance.double(), index) for distance, index in found)
    n, m = (
        stack.points.shape[1] if stack.lengths is None else stack.lengths[rows]
        for stack, rows in ((batch.x, batch.x_rows), (batch.y, batch.y_rows))
    )
    is_bad = to_y.index[:, 0] < 0
    return [metric.formula(to_y, to_x, n, m).masked_fill(is_bad, torch.nan).to(x.dtype) for metric in metrics]
