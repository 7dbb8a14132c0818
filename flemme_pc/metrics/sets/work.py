"""Runs lists of pairs in batches, shared among the ranks of a process group."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, distributed
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from flemme_pc import ops
from flemme_pc.distances import chamfer, emd
from flemme_pc.metrics.clouds.base import NeighborMetric
from flemme_pc.metrics.sets.clouds import Batch, CloudSet

# A search takes about 50 bytes a point: 50 MB for each thread, and under 1 GB on a GPU.
_POINTS_PER_THREAD = 2**20
_MOST_POINTS = 2**24
# An auction takes this many times the memory of a search. A GPU still gets 1024 pairs of 2048 points at once.
_AUCTION_WEIGHT = 4
# Pairs are sorted into batches this many at a time, since that takes about 100 bytes for each.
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

    def certify_emd(self, rtol: float, i: Tensor, j: Tensor) -> emd.Certificate:
        """A failure is raised only once the ranks have met, so that none is left waiting."""
        rows = self._run(lambda b: emd.certify(b.rows.copy_from(b.stacks), rtol), 3, i, j, _AUCTION_WEIGHT)
        return emd.Certificate(*rows).checked()

    def expect(self, pairs: int) -> None:
        """Tells the progress bar how many pairs remain."""
        self._remaining, self.bar.total = pairs, self.bar.n + pairs

    def largest(self, values: Tensor) -> Tensor:
        """The largest of the ranks' values, on which they can all base the same decisions."""
        return values if self._group is None else self._reduce(values, distributed.ReduceOp.MAX)

    def _run(
        self, measure: Callable[[Batch], Sequence[Tensor]], rows: int, i: Tensor, j: Tensor, weight: int
    ) -> Tensor:
        if self.clouds.needs_gradient and ops.are_ordinary(*(stack.points for stack in self.clouds.stacks)):
            # The backward pass searches again instead of keeping every index, which torch.func would forbid.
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
    pairs, selection = batch.selected()
    found = chamfer.neighbors_of_selection(pairs, metrics[0].norm, selection)
    # The sums are taken in float64 and then rounded, so that equal pairs tie whatever the order of terms.
    to_y, to_x = (chamfer.Neighbors(distance.double(), index) for distance, index in found)
    n, m = (
        size if isinstance(size, int) else size[rows]
        for size, rows in zip(pairs.sizes(), selection, strict=True)
    )
    is_bad = to_y.index[:, 0] < 0
    return [
        each.formula(to_y, to_x, n, m).masked_fill(is_bad, torch.nan).to(pairs.x.dtype) for each in metrics
    ]
