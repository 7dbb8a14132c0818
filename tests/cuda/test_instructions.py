"""Each sample of emulator/kernels/instruction_samples.cu gives what CUDA's documentation defines."""

import math
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import torch
from numpy import float32, float64, int8, int32, int64, uint16, uint32, uint64

THREADS = range(64)


def each(function):
    """A definition for one thread's values, as one for all threads'."""
    return lambda a, b, i: function(a[i], b[i])


def group(i, size):
    return range(i - i % size, i - i % size + size)


def mask(threads):
    return sum(1 << thread % 32 for thread in threads)


def truncated(a, b):
    return math.trunc(Fraction(a, b))


def reversed_bits(value, width):
    return int(f"{value:0{width}b}"[::-1], 2)


def byte(value, index):
    return value >> 8 * index & 255


def as_float32(exact, toward):
    nearest = float32(exact)
    return (
        nearest if (float(nearest) - exact) * toward >= 0 else np.nextafter(nearest, float32(toward * np.inf))
    )


# The type of the inputs, that of the result, and the result of thread i. Integer results wrap.
SAMPLES = {
    "divide": (int32, int32, each(lambda a, b: truncated(a, b >> 20 | 1))),
    "remainder_64": (int64, int64, each(lambda a, b: a - truncated(a, b >> 20 | 1) * (b >> 20 | 1))),
    "add_64": (int64, int64, each(lambda a, b: (a >> 1) + (b >> 1))),
    "multiply_high": (int32, int32, each(lambda a, b: a * b >> 32)),
    "multiply_high_64": (uint64, uint64, each(lambda a, b: a * b >> 64)),
    "multiply_add_wide": (int32, int64, each(lambda a, b: a * b + 7)),
    "signed_bytes": (int8, int64, each(lambda a, b: a * b)),
    "least_half": (uint16, uint16, each(min)),
    "shift_right": (int32, int32, each(lambda a, b: a >> 40 ^ a >> b % 32)),
    "funnel_shift": (uint32, uint32, each(lambda a, b: (b << 32 | a) << b % 32 >> 32)),
    "leading_zeros": (uint32, int32, each(lambda a, b: 32 - (a >> b % 32).bit_length())),
    "first_set": (uint32, int32, each(lambda a, b: ((a & -a) << b % 32 & 0xFFFFFFFF).bit_length())),
    "count_bits_64": (uint64, int32, each(lambda a, b: a.bit_count())),
    "reverse_bits": (uint32, uint32, each(lambda a, b: reversed_bits(a, 32))),
    "reverse_bits_64": (uint64, uint64, each(lambda a, b: reversed_bits(a, 64))),
    "permute_bytes": (
        uint32,
        uint32,
        each(lambda a, b: byte(a, 3) | byte(b, 3) << 8 | byte(a, 0) << 16 | byte(b, 0) << 24),
    ),
    "extract_field": (int32, int32, each(lambda a, b: ((a >> 5) + 256) % 512 - 256)),
    "insert_field": (uint32, uint32, each(lambda a, b: b % 2**28 | a << 28)),
    "truth_table": (uint32, uint32, each(lambda a, b: a & b | ~a & (a ^ 77))),
    "square_root": (float32, float32, each(lambda a, b: abs(a) ** 0.5)),
    "reciprocal_root": (float32, float32, each(lambda a, b: abs(a) ** -0.5)),
    "fast_divide": (float32, float32, each(lambda a, b: a / b)),
    "power_of_two": (float32, float32, each(lambda a, b: 2 ** (a / 16))),
    "fast_logarithm": (float32, float32, each(lambda a, b: math.log2(abs(a)))),
    "logarithm_64": (float64, float64, each(lambda a, b: math.log(abs(a)))),
    "copy_sign": (float32, float32, each(math.copysign)),
    "least_ignores_nan": (float32, float32, each(lambda a, b: a if b < 0 else min(a, b**0.5))),
    "saturate": (float32, float32, each(lambda a, b: min(max(a / 64, 0), 1))),
    "flush_subnormal": (float32, float32, each(lambda a, b: a / 64 * 2.0**-126 * (abs(a) >= 64))),
    "to_nearest_even": (float32, int32, each(lambda a, b: round(math.floor(a) + 0.5))),
    "round_up": (float32, int32, each(lambda a, b: math.ceil(a))),
    "round_down": (float64, int64, each(lambda a, b: math.floor(a))),
    "clamp_to_unsigned": (float32, uint32, each(lambda a, b: min(max(int(a * 2**26), 0), 2**32 - 1))),
    "narrow_upward": (float64, float32, each(lambda a, b: as_float32(a, 1))),
    "add_downward": (float32, float32, each(lambda a, b: as_float32(a + b, -1))),
    "shuffle_index": (int32, int32, lambda a, b, i: a[group(i, 8)[b[i] % 8]]),
    "shuffle_up": (int32, int32, lambda a, b, i: a[i - 3 if i % 16 >= 3 else i]),
    "shuffle_down": (int32, int32, lambda a, b, i: a[i + 3 if i % 8 < 5 else i]),
    "shuffle_across": (int64, int64, lambda a, b, i: a[i ^ 5]),
    "ballot_of_half": (int32, uint32, lambda a, b, i: mask(j for j in group(i, 16) if a[j] < 0)),
    "any_and_all": (int32, int32, lambda a, b, i: 2 * (20 in group(i, 16)) + (40 not in group(i, 16))),
    "match_any": (int32, uint32, lambda a, b, i: mask(j for j in group(i, 32) if a[j] % 4 == a[i] % 4)),
    "reduce_add": (uint32, uint32, lambda a, b, i: sum(a[j] for j in group(i, 16))),
    "reduce_min": (int32, int32, lambda a, b, i: min(a[j] for j in group(i, 32))),
    "reduce_max_unsigned": (uint32, uint32, lambda a, b, i: max(a[j] for j in group(i, 32))),
    "active_mask": (int32, uint32, lambda a, b, i: mask(j for j in group(i, 32) if max(a[i], a[j]) < 0)),
    "lanes_below": (int32, uint32, lambda a, b, i: mask(range(i % 32)) + i % 32 + 1),
    "barrier_count": (int32, int32, lambda a, b, i: sum(value < 0 for value in a)),
    "barrier_or_and": (int32, int32, lambda a, b, i: 2),
    "constant_table": (int32, int32, each(lambda a, b: (a % 8) ** 2 * (-1) ** (a % 2))),
    "vector_load": (int32, int32, lambda a, b, i: a[group(i, 4)[2]] + b[0]),
    "local_array": (int32, int32, lambda a, b, i: a[(a[i] - b[i]) % 16]),
    "generic_load": (int32, int32, lambda a, b, i: (b if a[i] < 0 else a)[63 - i]),
    "indexed_branch": (int32, int32, each(lambda a, b: (5, 9)[a % 2])),
    "atomic_add": (uint32, uint32, lambda a, b, i: sum(a, b[0])),
    "atomic_min": (int32, int32, lambda a, b, i: reduce(min, a, b[0])),
    "atomic_max_64": (int64, int64, lambda a, b, i: reduce(max, a, b[0])),
    "atomic_or_and": (uint32, uint32, lambda a, b, i: (b[0] | 0xFF) & ~0xFF00),
    "atomic_swaps": (int32, int32, each(lambda a, b: b if a % 2 else a)),
    "parameter_by_address": (int32, int32, lambda a, b, i: (a, b)[i % 2][i]),
}
APPROXIMATE = {"reciprocal_root", "fast_divide", "power_of_two", "fast_logarithm", "logarithm_64"}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_equals_its_definition(emulated, name):
    given, returned, definition = SAMPLES[name]
    rng = np.random.default_rng(0)
    if np.issubdtype(given, np.integer):
        a, b = rng.integers(np.iinfo(given).min, np.iinfo(given).max, (2, len(THREADS)), given)
    else:
        a, b = rng.normal(0, 50, (2, len(THREADS))).astype(given)
    found = np.zeros(len(THREADS), returned)
    with emulated() as emulator:
        assert emulator.launch(name, *map(torch.from_numpy, (a, b, found))) == 0
    expected = [definition(a.tolist(), b.tolist(), i) for i in THREADS]
    if np.issubdtype(returned, np.integer):
        expected = np.array([value % 2**64 for value in expected], uint64)
    if name in APPROXIMATE:
        np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(returned).eps)
    else:
        np.testing.assert_array_equal(found, np.array(expected).astype(returned))
