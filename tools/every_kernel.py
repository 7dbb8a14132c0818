"""Launch every CUDA kernel on small clouds, for compute-sanitizer, and compare the results with the CPU's."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

import flemme_pc

# Sizes off every tile's edge: the fused search, then the indexed one with a tree of several layers.
_SEARCH_SIZES = (300, 257), (4201, 4100)
_AUCTION_SIZE = 150
# Padding to this size takes the auction out of shared memory on any card, and gives it a cluster of blocks.
_PADDED_SIZE = 6000
# Enough targets for boxes above their leaves.
_LAYERED_SIZE = 2100

# Gives a context in which CPU tensors go to the CPU back end. Only an emulator needs a real one.
OnCpu = Callable[[], AbstractContextManager]


def chamfer(x: Tensor, y: Tensor, norm: int, lengths: list[int] | None) -> list[Tensor]:
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    value = flemme_pc.chamfer_distance(x, y, norm=norm, x_lengths=lengths)
    value.sum().backward()
    return [value, x.grad, y.grad, *flemme_pc.nearest(x.detach(), y.detach(), norm=norm, x_lengths=lengths)]


def check_search(
    device: str, on_cpu: OnCpu, sizes: tuple[int, int], dims: int, dtype: torch.dtype, norm: int
) -> None:
    x, y = (torch.rand(2, size, dims, dtype=dtype) for size in sizes)
    lengths = [sizes[0], sizes[0] // 3] if norm == 1 else None
    found = [tensor.cpu() for tensor in chamfer(x.to(device), y.to(device), norm, lengths)]
    with on_cpu():
        torch.testing.assert_close(found, chamfer(x, y, norm, lengths))


def check_auction(
    device: str, on_cpu: OnCpu, shape: tuple[int, int, int], dtype: torch.dtype, **options: object
) -> None:
    x, y = torch.rand(2, *shape, dtype=dtype)
    prediction = x.to(device).detach().requires_grad_()
    with on_cpu():
        expected = flemme_pc.match(x, y, **options)
    found = flemme_pc.match(prediction, y.to(device), **options)
    found.cost.sum().backward()
    assert found.converged.cpu().all() and prediction.grad.cpu().isfinite().all()
    assert (found.lower_bound.cpu() <= expected.cost * (1 + 1e-6)).all()
    assert (expected.lower_bound <= found.cost.cpu() * (1 + 1e-6)).all()


def main(device: str = "cuda", on_cpu: OnCpu = nullcontext) -> None:
    torch.manual_seed(0)
    layouts = list(itertools.product((3, 6), (torch.float32, torch.float64)))
    for (dims, dtype), sizes, norm in itertools.product(layouts, _SEARCH_SIZES, (2, 1)):
        check_search(device, on_cpu, sizes, dims, dtype, norm)
    check_search(device, on_cpu, _SEARCH_SIZES[0], 2, torch.float32, 2)
    for (dims, dtype), size in itertools.product(layouts, (_AUCTION_SIZE, _PADDED_SIZE)):
        # The tight tolerance needs float64 prices, and lengths make the auction write its sparse plan.
        tight = {"rtol": 1e-7, "eps": 0.0} if dtype == torch.float64 else {}
        lengths = [_AUCTION_SIZE, 40] if dims == 3 and size == _AUCTION_SIZE else [40]
        check_auction(
            device, on_cpu, (len(lengths), size, dims), dtype, x_lengths=lengths, y_lengths=lengths, **tight
        )
    check_auction(device, on_cpu, (1, _LAYERED_SIZE, 3), torch.float32, rtol=0.2, squared=True)
    print("Every kernel agrees with the CPU.")


if __name__ == "__main__":
    main()
