// Brute force in float32, for up to three coordinates: each distance is computed once and feeds both minima.
//
// The inner loop keeps only the least distance and the group of points that gave it. A second kernel looks
// through that group for the index.
#pragma once

#include "cuda/launch.cuh"
#include "nearest/cuda/point.cuh"

namespace flemme::cuda::fused {

// With eight points a thread, a pair costs about eight instructions, of which six are the distance itself.
inline constexpr int kGroup = 8;
inline constexpr int kRows = kGroup * kWarp;
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarp;

struct Minima {
  Word64* best;     // per point: the distance's bits, which order as it does, above the group
  unsigned* valid;  // per sample
  Both<int> slots;  // per side

  // The points of x are interleaved, so that a warp's atomics fall side by side.
  FLEMME_DEVICE Word64* of(int64_t sample, int side, int point) const {
    const int slot = side ? point : point / kRows * kRows + point % kGroup * kWarp + point % kRows / kGroup;
    return best + flat_index(sample, side, slots) + slot;
  }
};

struct WarpMemory {
  Point<float> columns[kWarp];
  unsigned least[kWarp][kWarp + 1];  // by column and lane; padded against bank conflicts
};

FLEMME_DEVICE bool is_finite(const Point<float>& point) {
  return flemme::is_finite(point.coordinate[0]) && flemme::is_finite(point.coordinate[1]) &&
         flemme::is_finite(point.coordinate[2]);
}

// A warp owns kRows points of x, in registers, and a span of y. Points past the end repeat the last, which
// wins their ties.
template <typename Norm>
__global__ void __launch_bounds__(kThreads, 5) find_groups(Pairs pairs, Minima minima, int span, int spans) {
  const Place at = place_of(thread_in_grid() / kWarp, {runs_of(pairs, kRows).x * spans, 0});
  if (at.sample >= pairs.batch) return;
  const Cloud<float> x = pairs.cloud<float>(at.sample, 0), y = pairs.cloud<float>(at.sample, 1);
  const int first_row = at.item / spans * kRows, begin = at.item % spans * span,
            end = lesser(begin + span, y.size);
  if (first_row >= x.size || begin >= end) return;

  WarpMemory& memory = shared<WarpMemory[kWarps]>()[warp_in_block()];
  Point<float> rows[kGroup];
  unsigned least[kGroup], least_at[kGroup];
  bool valid = true;
#pragma unroll
  for (int r = 0; r < kGroup; ++r) {
    rows[r] = Point<float>::of(x, lesser(first_row + lane() * kGroup + r, x.size - 1));
    valid &= is_finite(rows[r]);
    least[r] = kLargest<unsigned>, least_at[r] = 0;
  }

  for (int tile = begin; tile < end; tile += kWarp) {
    const Point<float> loaded = Point<float>::of(y, lesser(tile + lane(), y.size - 1));
    valid &= is_finite(loaded);
    memory.columns[lane()] = loaded;
    __syncwarp();
#pragma unroll 1
    for (int group = 0; group < kWarp; group += kGroup) {
      unsigned in_group[kGroup];
#pragma unroll
      for (int c = 0; c < kGroup; c += 2) {
        // Two columns at once, because recent cards take the least of three integers in one instruction.
        const Point<float> left = memory.columns[group + c], right = memory.columns[group + c + 1];
        unsigned in_left = kLargest<unsigned>, in_right = kLargest<unsigned>;
#pragma unroll
        for (int r = 0; r < kGroup; ++r) {
          const unsigned a = bits_as<unsigned>(distance_between<Norm>(rows[r], left));
          const unsigned b = bits_as<unsigned>(distance_between<Norm>(rows[r], right));
          in_group[r] = lesser(c ? lesser(in_group[r], a) : a, b);
          in_left = lesser(in_left, a), in_right = lesser(in_right, b);
        }
        memory.least[group + c][lane()] = in_left, memory.least[group + c + 1][lane()] = in_right;
      }
#pragma unroll
      for (int r = 0; r < kGroup; ++r) {
        if (in_group[r] < least[r]) least[r] = in_group[r], least_at[r] = tile + group;
      }
    }
    __syncwarp();
    unsigned column_least = memory.least[lane()][0], holder = 0;
#pragma unroll
    for (int other = 1; other < kWarp; ++other) {
      const unsigned away = memory.least[lane()][other];
      if (away < column_least) column_least = away, holder = other;
    }
    if (tile + lane() < end) {
      atomicMin(minima.of(at.sample, 1, tile + lane()),
                Word64(column_least) << 32 | (first_row + holder * kGroup));
    }
  }

  Word64* const own = minima.of(at.sample, 0, first_row) + lane();
#pragma unroll
  for (int r = 0; r < kGroup; ++r) atomicMin(own + r * kWarp, Word64(least[r]) << 32 | least_at[r]);
  if (!valid) atomicMin(&minima.valid[at.sample], 0u);
}

// kGroup lanes per point, each with one member of the winning group.
template <typename Norm>
__global__ void __launch_bounds__(kThreads) find_indices(NearestJob job, Minima minima, Both<int> blocks) {
  const Place at = place_of(blockIdx.x, blocks);
  const Cloud<float> from = job.pairs.cloud<float>(at.sample, at.side),
                     to = job.pairs.cloud<float>(at.sample, 1 - at.side);
  const int point = at.item * (kThreads / kGroup) + thread_in_block() / kGroup, member = lane() % kGroup;
  const bool searched = point < from.size && to.size && minima.valid[at.sample];
  int first = 0;
  bool matches = false;
  if (searched) {
    const Word64 best = *minima.of(at.sample, at.side, point);
    first = int(unsigned(best));
    const auto candidate = Point<float>::of(to, lesser(first + member, to.size - 1));
    matches =
        bits_as<unsigned>(distance_between<Norm>(Point<float>::of(from, point), candidate)) == best >> 32;
  }
  const unsigned matching = ballot(matches) >> (lane() - member);
  const int capacity = job.pairs.sides[at.side].capacity;
  if (member == 0 && point < capacity) {
    job.index[at.side][at.sample * capacity + point] = searched ? first + lowest_bit(matching) : -1;
  }
}

template <typename Norm>
void search(const NearestJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  const int row_blocks = runs_of(pairs, kRows).x, tiles = runs_of(pairs, kWarp).y;
  const Both<int> slots{row_blocks * kRows, tiles * kWarp};
  const Minima minima = in_workspace(resources, [&](Arena& arena) {
    return Minima{arena.take<Word64>(flat_count(pairs, slots)), arena.take<unsigned>(pairs.batch), slots};
  });
  // Spans as long as they can be while every multiprocessor still gets 32 warps.
  const int64_t enough_warps = 32 * device_attribute(cudaDevAttrMultiProcessorCount);
  const int wanted = int(clamped<int64_t>(enough_warps / (pairs.batch * row_blocks), 1, tiles));
  const int span = lesser(divide_up(tiles, wanted), 16), spans = divide_up(tiles, span);

  set_all_bits(minima.best, minima.valid + pairs.batch, resources);
  launch(find_groups<Norm>,
         grid_of_threads(pairs.batch * row_blocks * spans * kWarp, kThreads, sizeof(WarpMemory[kWarps])),
         resources, pairs, minima, span * kWarp, spans);
  const Both<int> blocks = runs_wanted(pairs, kThreads / kGroup, job.index);
  launch(find_indices<Norm>, {flat_count(pairs, blocks), kThreads}, resources, job, minima, blocks);
}

}  // namespace flemme::cuda::fused
