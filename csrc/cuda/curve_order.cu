#include "cuda/curve_order.cuh"

namespace flemme::cuda {
namespace {

// Two copies of a run's keys and indices fill the 48 KB of shared memory that every card has.
constexpr int kRun = 2048;
constexpr int kRunThreads = 1024;
constexpr int kThreads = 256;
// Merging four runs at once halves the launches for half as many searches again.
constexpr int kWays = 4;
// An outlier a thousand diameters away still leaves 11 bits an axis to the rest.
constexpr int kBitsPerAxis = 21;

constexpr Word64 kSignBit = 1ull << 63;

// Doubles as integers of the same order, for atomicMin.
FLEMME_DEVICE Word64 encode(double value) {
  const Word64 bits = bits_as<Word64>(value);
  return bits & kSignBit ? ~bits : bits | kSignBit;
}

FLEMME_DEVICE double decode(Word64 code) {
  return bits_as<double>(code & kSignBit ? code ^ kSignBit : ~code);
}

// A block per run. The bounds are the least coordinate and the least negated coordinate of each axis.
template <typename T>
__global__ void __launch_bounds__(kThreads) measure_clouds(Pairs pairs, CurveOrder order) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kRun));
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  const int begin = at.item * kRun, end = lesser(begin + kRun, cloud.size);
  bool valid = cloud.size > 0;
  for (int axis = 0; axis < cloud.dims && begin < end; ++axis) {
    T low = kInfinity<T>, high = -kInfinity<T>;
    for (int point = begin + thread_in_block(); point < end; point += kThreads) {
      const T coordinate = cloud[point][axis];
      valid &= is_finite(coordinate);
      low = lesser(coordinate, low);
      high = greater(coordinate, high);
    }
    if (axis >= 3) continue;
    low = warp_min(low), high = warp_max(high);
    if (lane() < 2)
      atomicMin(&order.bounds[(at.sample * 2 + at.side) * 6 + 2 * axis + lane()],
                encode(lane() ? -high : low));
  }
  if (ballot(!valid) && lane() == 0) atomicMin(&order.valid[2 * at.sample + at.side], 0u);
}

// Skilling's construction (2004): undo each level's reflections and swaps, then read the bits as a Gray code.
template <int kAxes>
FLEMME_DEVICE Word64 hilbert_key(unsigned (&cell)[3]) {
  Word64 gray = 0;
  for (int bit = kBitsPerAxis - 1; bit >= 0; --bit) {
    const unsigned lower = (1u << bit) - 1;
    for (int axis = 0; axis < kAxes; ++axis) {
      const unsigned is_set = cell[axis] >> bit & 1, swapped = is_set ? 0 : (cell[0] ^ cell[axis]) & lower;
      gray = gray << 1 | is_set;
      cell[0] ^= is_set ? lower : swapped;
      cell[axis] ^= swapped;
    }
  }
  for (int shift = 1; shift < 64; shift *= 2) gray ^= gray >> shift;
  return gray;
}

template <typename T>
FLEMME_DEVICE Word64 curve_key(const T* point, int dims, const Word64* bounds) {
  // Halved, so that no difference overflows.
  double offset[3] = {}, widest = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    if (axis >= dims) break;
    const double low = decode(bounds[2 * axis]) / 2, high = -decode(bounds[2 * axis + 1]) / 2;
    offset[axis] = double(point[axis]) / 2 - low;
    widest = greater(widest, high - low);
  }
  const double scale = 1 / greater(widest, kSmallest<double>);
  unsigned cell[3];
  for (int axis = 0; axis < 3; ++axis)
    cell[axis] = unsigned(offset[axis] * scale * ((1 << kBitsPerAxis) - 1));
  return dims >= 3 ? hilbert_key<3>(cell) : dims == 2 ? hilbert_key<2>(cell) : cell[0];
}

struct Entries {
  Word64* keys;
  int* indices;
};

template <typename T>
FLEMME_DEVICE bool breaks_tie_first(Cloud<T> cloud, int a, int b) {
  for (int axis = 0; axis < cloud.dims; ++axis) {
    if (cloud[a][axis] != cloud[b][axis]) return cloud[a][axis] < cloud[b][axis];
  }
  return a < b;
}

// Moves one entry to its place among `ways` consecutive sorted runs. No two entries are equal, so that place
// is the sum of its ranks in each run, and no thread waits for another.
template <typename T>
FLEMME_DEVICE void merge_entry(Cloud<T> cloud, Entries from, Entries to, int count, int run, int ways,
                               int at) {
  const Word64 key = from.keys[at];
  const int index = from.indices[at];
  const int own = at & -run, first = at & ~int(int64_t(run) * ways - 1);
  int place = first + (at - own);
  for (int way = 0, begin = first; way < ways && begin < count; ++way, begin += run) {
    if (begin == own) continue;
    int low = begin, high = lesser(begin + run, count);
    while (low < high) {
      const int middle = (low + high) / 2;
      const Word64 other = from.keys[middle];
      const bool before = other == key ? breaks_tie_first(cloud, from.indices[middle], index) : other < key;
      before ? low = middle + 1 : high = middle;
    }
    place += low - begin;
  }
  to.keys[place] = key;
  to.indices[place] = index;
}

struct RunMemory {
  Word64 keys[2][kRun];
  int indices[2][kRun];

  FLEMME_DEVICE Entries copy(int which) { return {keys[which], indices[which]}; }
};

FLEMME_DEVICE Entries entries_of(const Pairs& pairs, const CurveOrder& order, Place at, int copy) {
  const int64_t first = flat_index(at.sample, at.side, runs_of(pairs, 1));
  return {order.keys[copy] + first, order.indices[copy] + first};
}

// A block per run.
template <typename T>
__global__ void __launch_bounds__(kRunThreads) sort_runs(Pairs pairs, CurveOrder order, int output) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kRun));
  if (!order.is_valid(pairs, at.sample, at.side)) return;
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  const int begin = at.item * kRun, count = lesser(kRun, cloud.size - begin);
  RunMemory& memory = shared<RunMemory>();
  for (int i = thread_in_block(); i < count; i += kRunThreads) {
    memory.keys[0][i] = curve_key(cloud[begin + i], cloud.dims, &order.bounds[(at.sample * 2 + at.side) * 6]);
    memory.indices[0][i] = begin + i;
  }
  int copy = 0;
  for (int run = 1; run < count; run *= 2, copy ^= 1) {
    __syncthreads();
    for (int i = thread_in_block(); i < count; i += kRunThreads) {
      merge_entry(cloud, memory.copy(copy), memory.copy(copy ^ 1), count, run, 2, i);
    }
  }
  __syncthreads();
  const Entries sorted = entries_of(pairs, order, at, output);
  for (int i = thread_in_block(); i < count; i += kRunThreads) {
    sorted.keys[begin + i] = memory.keys[copy][i];
    sorted.indices[begin + i] = memory.indices[copy][i];
  }
}

// A thread per point.
template <typename T>
__global__ void __launch_bounds__(kThreads, 4)
    merge_runs(Pairs pairs, CurveOrder order, int run, int output) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kThreads));
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  const int entry = at.item * kThreads + thread_in_block();
  if (!order.is_valid(pairs, at.sample, at.side) || entry >= cloud.size) return;
  merge_entry(cloud, entries_of(pairs, order, at, output ^ 1), entries_of(pairs, order, at, output),
              cloud.size, run, kWays, entry);
}

}  // namespace

CurveOrder CurveOrder::lay_out(const Pairs& batch, Arena& arena) {
  const Pairs pairs = batch.each_cloud_once();
  const int64_t points = flat_count(pairs, runs_of(pairs, 1)),
                scratch = pairs.largest_capacity() > kRun ? points : 0;
  return {arena.take<Word64>(pairs.batch * 12),
          arena.take<unsigned>(pairs.batch * 2),
          {arena.take<Word64>(points), arena.take<Word64>(scratch)},
          {arena.take<int>(points), arena.take<int>(scratch)}};
}

void sort_along_curve(const Pairs& batch, const CurveOrder& order, const Resources& resources) {
  const Pairs pairs = batch.each_cloud_once();
  int merges = 0;
  for (int64_t run = kRun; run < pairs.largest_capacity(); run *= kWays) ++merges;
  const int64_t runs = flat_count(pairs, runs_of(pairs, kRun));
  set_all_bits(order.bounds, order.valid + pairs.batch * 2, resources);
  with_coordinate_type(pairs, [&](auto scalar) {
    using T = decltype(scalar);
    launch(measure_clouds<T>, {runs, kThreads}, resources, pairs, order);
    launch(sort_runs<T>, {runs, kRunThreads, sizeof(RunMemory)}, resources, pairs, order, merges % 2);
    for (int64_t run = kRun; merges--; run *= kWays) {
      launch(merge_runs<T>, {flat_count(pairs, runs_of(pairs, kThreads)), kThreads}, resources, pairs, order,
             int(run), merges % 2);
    }
  });
}

}  // namespace flemme::cuda
