"""Sets of clouds of any sizes, and batches of their pairs that fit in memory."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc import ops
from flemme_pc.metrics.base import Array, as_tensor, view_as_tensor
from flemme_pc.ops.clouds import Pairs, Selection, Stack, check_size, map_tensors

Clouds = Array | Iterable[Array]


def list_clouds(clouds: Clouds, name: str, *, finite: bool, dims: int | None = None) -> list[Tensor]:
    """A (K, N, D) array or a list of clouds, as (N, D) tensors.

    Args:
        finite: refuse NaN and inf, and detach the clouds.
        dims: D; by default that of the first cloud.
    """
    is_scalar = getattr(clouds, "ndim", 1) == 0
    if is_scalar or isinstance(clouds, str | Mapping) or not isinstance(clouds, Iterable):
        raise TypeError(f"{name} must be a (K, N, D) array or a list of clouds, got {type(clouds).__name__}")
    listed = []
    for number, given in enumerate(clouds):
        label = f"{name}[{number}]"
        cloud = as_tensor(given, label) if finite else view_as_tensor(given, label)
        if cloud.ndim != 2 or dims not in (None, cloud.shape[1]):
            expected = f"a set of (N, {dims or 'D'}) clouds"
            raise ValueError(f"{name} must be {expected}, but {label} has shape {tuple(cloud.shape)}")
        check_size(label, cloud.shape)
        dims = cloud.shape[1]
        listed.append(given if isinstance(given, Tensor) and not finite else cloud)
    if not listed:
        raise ValueError(f"{name} must hold at least one cloud, got none")
    return listed


class Batch(NamedTuple):
    """Some pairs, as rows of two whole stacks. The rows are on the CPU."""

    stacks: Pairs
    rows: Selection

    def selected(self) -> tuple[Pairs, Selection]:
        """Only the clouds in use, each once, and the selection that pairs them up."""
        (x_used, x_rows), (y_used, y_rows) = (rows.unique(return_inverse=True) for rows in self.rows)
        device = self.stacks.x.device
        return Selection(x_used, y_used).copy_from(self.stacks), Selection(
            x_rows.to(device), y_rows.to(device)
        )


class CloudSet:
    """The clouds of the named sets, numbered consecutively, in one dtype on a device that has a back end.

    Attributes:
        counts: how many clouds each set gave.
        home: the device that they came from. Clouds on the CPU follow the others to theirs.
    """

    def __init__(self, sets: Mapping[str, Clouds], *, finite: bool) -> None:
        clouds: list[Tensor] = []
        self.counts = []
        for name, given in sets.items():
            listed = list_clouds(given, name, finite=finite, dims=clouds[0].shape[1] if clouds else None)
            clouds += listed
            self.counts.append(len(listed))
        devices = {cloud.device for cloud in clouds if not cloud.is_cpu} or {torch.device("cpu")}
        if len(devices) > 1:
            raise ValueError(f"{' and '.join(sets)} must be on one device, got {sorted(map(str, devices))}")
        (self.home,) = devices
        is_narrow = all(cloud.is_floating_point() and cloud.dtype != torch.float64 for cloud in clouds)
        self.dtype = torch.float32 if is_narrow else torch.float64

        self.sizes = torch.tensor([len(cloud) for cloud in clouds])
        by_octave = defaultdict(list)
        for number, cloud in enumerate(clouds):
            by_octave[(len(cloud) - 1).bit_length()].append(number)
        self._stack_of, self._row_of = torch.empty_like(self.sizes), torch.empty_like(self.sizes)
        self.stacks: list[Stack] = []  # each of clouds within a factor of two in size
        for _, members in sorted(by_octave.items()):
            self._stack_of[members], self._row_of[members] = len(self.stacks), torch.arange(len(members))
            stack = Stack.of([clouds[member].to(self.home, self.dtype) for member in members])
            self.stacks.append(map_tensors(ops.to_backend, stack))
        self.device = self.stacks[0].points.device

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Tensor]:
        for stack, row, size in torch.stack([self._stack_of, self._row_of, self.sizes], 1).tolist():
            yield self.stacks[stack].points[row, :size]

    @property
    def needs_gradient(self) -> bool:
        return any(stack.points.requires_grad for stack in self.stacks)

    def first_copies(self) -> Tensor:
        """For each cloud, the number of the first that equals it bit for bit."""
        seen: dict[bytes, int] = {}
        contents = (cloud.cpu().numpy().tobytes() for cloud in self)
        return torch.tensor([seen.setdefault(each, number) for number, each in enumerate(contents)])

    def checksum(self) -> int:
        checksum = zlib.crc32(repr((self.counts, self.sizes.tolist())).encode())
        for stack in self.stacks:
            checksum = zlib.crc32(stack.points.cpu().contiguous().numpy().data, checksum)
        return checksum

    def batches(self, i: Tensor, j: Tensor, points: int) -> Iterator[tuple[Tensor, Batch]]:
        """The pairs of clouds i and j, about `points` points at a time, and their places in i and j."""
        count = len(self.stacks)
        kinds = self._stack_of[i] * count + self._stack_of[j]
        for kind in map(int, kinds.bincount().nonzero()):  # tolist fails under torch.func in torch 2.9
            x, y = self.stacks[kind // count], self.stacks[kind % count]
            places = (kinds == kind).nonzero()[:, 0]
            x_rows, y_rows = self._row_of[i[places]], self._row_of[j[places]]
            size = max(points // (x.points.shape[1] + y.points.shape[1]), torch.get_num_threads())
            # Each cloud of a batch is sorted once, and a square tile of the matrix needs the fewest clouds.
            side = math.isqrt(size)
            for chosen in (x_rows // side * len(self) + y_rows // side).argsort(stable=True).split(size):
                yield places[chosen], Batch(x.against(y), Selection(x_rows[chosen], y_rows[chosen]))
