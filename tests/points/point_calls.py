"""The calls that every test of torch's machinery runs through, each as `call(x, y) -> (B,)`."""

from functools import partial

import pytest
import torch
from point_oracles import random_pair

import flemme_pc


def neighbour_distance(x, y, **options):
    return flemme_pc.nearest(x, y, **options).distance.sum(-1)


def matching_cost(x, y, **options):
    return flemme_pc.match(x, y, **options).cost


def unequal_emd(x, y):
    return flemme_pc.earth_movers_distance(x, y[..., 2:, :])


def ragged(function):
    def call(x, y):
        lengths = x.shape[1] - torch.arange(x.shape[0], device=x.device)
        return function(x, y, x_lengths=lengths, y_lengths=lengths.clamp(min=x.shape[1] - 1))

    return call


# These never wait for a GPU.
ASYNCHRONOUS = {
    "chamfer": flemme_pc.chamfer_distance,
    "unsquared chamfer": partial(flemme_pc.chamfer_distance, squared=False, direction="y_to_x"),
    "ragged chamfer": ragged(flemme_pc.chamfer_distance),
    "nearest": neighbour_distance,
    "emd": flemme_pc.earth_movers_distance,
    "match": partial(matching_cost, squared=True),
}
CALLS = ASYNCHRONOUS | {"unequal emd": unequal_emd, "ragged emd": ragged(flemme_pc.earth_movers_distance)}


def for_each(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls.keys())


def small_batch(device, dtype=torch.float32, seed=0):
    return random_pair(20, batch=3, device=device, dtype=dtype, seed=seed)
