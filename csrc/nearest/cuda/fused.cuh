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
  Word64* best;     // per point: the distance in the high half, and the group's first index in the low
  unsigned* valid;  // per sample
  Both<int> slots;  // per side

  // The points of x are interleaved, so that a warp's atomics fall side by side.
  FLEMME_DEVICE Word64* of(int64_t sample, int side, unsigned point) const {
    const int slot = side ? point : point / kRows * kRows + point % kGroup * kWarp + point % kRows / kGroup;
    return best + flat_index(sample, side, slots) + slot;
  }
};

struct WarpMemory {
  Point<float> columns[kWarp];
  // By column and lane. The padding keeps loads of four at a time free of bank conflicts.
  alignas(16) unsigned least[kWarp][kWarp + 4];
};

struct ColumnMinimum {
  unsigned least;
  int lane;  // the lowest that has it
};

// Minima cost less than keeping track of where they are, so this finds the best four lanes and then looks in
// them.
FLEMME_DEVICE ColumnMinimum column_minimum(const unsigned* by_lane) {
  const uint4* const fours = reinterpret_cast<const uint4*>(by_lane);
  unsigned least = kLargest<unsigned>;
  int best = 0;
#pragma unroll
  for (int k = 0; k < kWarp / 4; ++k) {
    const uint4 four = fours[k];
    const unsigned among = lesser(lesser(four.x, four.y), lesser(four.z, four.w));
    if (among < least) least = among, best = k;
  }
  const uint4 four = fours[best];
  return {least, 4 * best + (four.x == least ? 0 : four.y == least ? 1 : four.z == least ? 2 : 3)};
}

FLEMME_DEVICE bool is_finite(const Point<float>& point) {
  return flemme::is_finite(point.coordinate[0]) && flemme::is_finite(point.coordinate[1]) &&
         flemme::is_finite(point.coordinate[2]);
}

// A warp owns kRows points of x, in registers, and a span of y. Places past the end of a cloud repeat its
// last point, and lose the tie to it. Distances are compared by their bits, which order as the distances do.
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
    const ColumnMinimum column = column_minimum(memory.least[lane()]);
    if (tile + lane() < end) {
      atomicMin(minima.of(at.sample, 1, tile + lane()),
                Word64(column.least) << 32 | (first_row + column.lane * kGroup));
    }
  }

  Word64* const own = minima.of(at.sample, 0, first_row) + lane();
#pragma unroll
  for (int r = 0; r < kGroup; ++r) atomicMin(own + r * kWarp, Word64(least[r]) << 32 | least_at[r]);
  if (!valid) atomicMin(&minima.valid[at.sample], 0u);
}

// Finding its place in the batch would take a thread longer than finding one index.
inline constexpr int kPointsPerThread = 4;
inline constexpr int kPointsPerBlock = kPointsPerThread * kThreads / kGroup;

// kGroup lanes own a few points, and each measures one member of the group that gave a point's least
// distance.
template <typename Norm>
__global__ void __launch_bounds__(kThreads) find_indices(NearestJob job, Minima minima, Both<int> blocks) {
  const Place at = place_of(blockIdx.x, blocks);
  const Cloud<float> from = job.pairs.cloud<float>(at.sample, at.side),
                     to = job.pairs.cloud<float>(at.sample, 1 - at.side);
  const int first_point = at.item * kPointsPerBlock + thread_in_block() / kGroup * kPointsPerThread;
  const int member = lane() % kGroup, searched = to.size && minima.valid[at.sample] ? from.size : 0;
  int found = -1;
  if (at.item * kPointsPerBlock < searched) {
#pragma unroll
    for (int k = 0; k < kPointsPerThread; ++k) {
      const int point = lesser(first_point + k, searched - 1);
      const Word64 best = *minima.of(at.sample, at.side, point);
      const int first = int(unsigned(best));
      const auto candidate = Point<float>::of(to, lesser(first + member, to.size - 1));
      const float distance = distance_between<Norm>(Point<float>::of(from, point), candidate);
      const unsigned matching = ballot(bits_as<unsigned>(distance) == best >> 32) >> (lane() - member);
      if (member == k && first_point + k < searched) found = first + lowest_bit(matching);
    }
  }
  const int capacity = job.pairs.sides[at.side].capacity;
  if (member < kPointsPerThread && first_point + member < capacity)
    job.index[at.side][at.sample * capacity + first_point + member] = found;
}

template <typename Norm>
void search(const NearestJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  const int row_blocks = runs_of(pairs, kRows).x, tiles = runs_of(pairs, kWarp).y;
  const Both<int> slots{row_blocks * kRows, tiles * kWarp};
  const Minima minima = in_workspace(resources, [&](Arena& arena) {
    return Minima{arena.take<Word64>(flat_count(pairs, slots)), arena.take<unsigned>(pairs.batch), slots};
  });
  // Spans are made as long as they can be while every multiprocessor still gets 32 warps.
  const int64_t enough_warps = 32 * multiprocessors();
  const int wanted = int(clamped<int64_t>(enough_warps / (pairs.batch * row_blocks), 1, tiles));
  const int span = lesser(divide_up(tiles, wanted), 16), spans = divide_up(tiles, span);

  set_all_bits(minima.best, minima.valid + pairs.batch, resources);
  launch(find_groups<Norm>,
         grid_of_threads(pairs.batch * row_blocks * spans * kWarp, kThreads, sizeof(WarpMemory[kWarps])),
         resources, pairs, minima, span * kWarp, spans);
  const Both<int> blocks = runs_wanted(pairs, kPointsPerBlock, job.index);
  launch(find_indices<Norm>, {flat_count(pairs, blocks), kThreads}, resources, job, minima, blocks);
}

}  // namespace flemme::cuda::fused
