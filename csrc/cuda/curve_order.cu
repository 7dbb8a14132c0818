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

// A block per run. The bounds are the least coordinate and the least negated coordinate of each axis.
template <typename T>
__global__ void __launch_bounds__(kThreads) measure_clouds(Pairs pairs, CurveOrder order) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kRun));
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  const int begin = at.item * kRun, end = lesser(begin + kRun, cloud.size);
  const bool is_wanted =
      order.purpose == CurveOrder::kForSearch || cloud.size == pairs.cloud<T>(at.sample, 1 - at.side).size;
  bool valid = cloud.size > 0 && is_wanted;
  for (int axis = 0; axis < cloud.dims && begin < end && is_wanted; ++axis) {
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
                CurveOrder::encode(lane() ? -high : low));
  }
  if (ballot(!valid) && lane() == 0) atomicMin(&order.valid[2 * at.sample + at.side], 0u);
}

// From the box's low corner, in units of its widest side.
template <typename T>
FLEMME_DEVICE void place_in_box(const T* point, int dims, const HalvedBox& box, double (&offset)[3]) {
  const double scale = 1 / box.widest;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis)
    offset[axis] = axis < dims ? (double(point[axis]) / 2 - box.low[axis]) * scale : 0;
}

// A thread per point, which strikes out the diagonals that are far from it.
template <typename T>
__global__ void __launch_bounds__(kThreads) test_diagonals(Pairs pairs, CurveOrder order) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kThreads));
  if (!order.is_valid(pairs, at.sample)) return;
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  const HalvedBox box = order.box_of(at.sample, 0, 1, cloud.dims);
  double offset[3];
  place_in_box(cloud[lesser(at.item * kThreads + thread_in_block(), cloud.size - 1)], cloud.dims, box,
               offset);
  for (int axis = 0; axis < 3; ++axis) offset[axis] -= box.width[axis] / box.widest / 2;
  // Within a few spacings of the line, neighbours along it are neighbours in space too.
  const double width = lesser(8.0 / cloud.size, 0.01);
  const double squared = offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2];
  unsigned close = 0;
  for (int which = 0; which < 4; ++which) {
    const double position = CurveOrder::diagonal(box, which).along([&](int axis) { return offset[axis]; });
    close |= !ballot(squared - position * position > width * width) << which;
  }
  if (lane() == 0) atomicAnd(&order.diagonals[at.sample], close);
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

// Gives the points of one cloud their places in its order. Any point may be asked for.
class Curve {
 public:
  FLEMME_DEVICE Curve(const Pairs& pairs, const CurveOrder& order, int64_t sample, int side)
      : line_(order.line_of(pairs, sample)),
        box_(order.box_of(sample, line_.exists ? 0 : side, line_.exists ? 1 : side, pairs.dims)) {}

  template <typename T>
  FLEMME_DEVICE Word64 key(const T* point, int dims) const {
    double offset[3];
    place_in_box(point, dims, box_, offset);
    // Adding zero turns -0 into 0, so that equal points have equal keys.
    if (line_.exists) return CurveOrder::encode(line_.along([&](int axis) { return offset[axis]; }) + 0.0);
    unsigned cell[3];
    for (int axis = 0; axis < 3; ++axis)
      cell[axis] = unsigned(clamped(offset[axis], 0.0, 1.0) * ((1 << kBitsPerAxis) - 1));
    return dims >= 3 ? hilbert_key<3>(cell) : dims == 2 ? hilbert_key<2>(cell) : cell[0];
  }

 private:
  Line line_;
  HalvedBox box_;
};

struct Entries {
  Word64* keys;
  int* indices;
};

// Negative if a comes before b by their coordinates, and 0 if they are equal.
template <typename T>
FLEMME_DEVICE int compare(const T* a, const T* b, int dims) {
  for (int axis = 0; axis < dims; ++axis) {
    if (a[axis] != b[axis]) return a[axis] < b[axis] ? -1 : 1;
  }
  return 0;
}

// The first of the sorted entries from `low` to `high` that does not come before this point. Among equal
// points, those with an index below `index` come before it.
template <typename T>
FLEMME_DEVICE int first_not_before(Cloud<T> cloud, Entries entries, int low, int high, Word64 key,
                                   const T* point, int index) {
  while (low < high) {
    const int middle = (low + high) / 2;
    bool before = entries.keys[middle] < key;
    if (entries.keys[middle] == key) {
      const int other = entries.indices[middle], sign = compare(cloud[other], point, cloud.dims);
      before = sign ? sign < 0 : other < index;
    }
    before ? low = middle + 1 : high = middle;
  }
  return low;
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
    place +=
        first_not_before(cloud, from, begin, lesser(begin + run, count), key, cloud[index], index) - begin;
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
  // The second copy of the keys is free until the first merge.
  Curve* const curve = reinterpret_cast<Curve*>(memory.keys[1]);
  if (thread_in_block() == 0) *curve = Curve(pairs, order, at.sample, at.side);
  __syncthreads();
  for (int i = thread_in_block(); i < count; i += kRunThreads) {
    memory.keys[0][i] = curve->key(cloud[begin + i], cloud.dims);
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

// A thread per sorted point. The nth copy of a point in one cloud is the twin of its nth copy in the other.
template <typename T>
__global__ void __launch_bounds__(kThreads) pair_copies(Pairs pairs, CurveOrder order, int* twins) {
  const Place at = place_of(blockIdx.x, runs_of(pairs, kThreads));
  const Cloud<T> own = pairs.cloud<T>(at.sample, at.side), other = pairs.cloud<T>(at.sample, 1 - at.side);
  const int entry = at.item * kThreads + thread_in_block();
  if (!order.is_valid(pairs, at.sample) || entry >= own.size) return;
  const Entries here = entries_of(pairs, order, at, 0),
                there = entries_of(pairs, order, {at.sample, 1 - at.side}, 0);
  const T* const point = own[here.indices[entry]];
  const auto is_copy = [&](int place) {
    return place < other.size && !compare(other[there.indices[place]], point, own.dims);
  };
  const Word64 key = Curve(pairs, order, at.sample, 1 - at.side).key(point, own.dims);
  int place = first_not_before(other, there, 0, other.size, key, point, 0);
  if (is_copy(place)) place += entry - first_not_before(own, here, 0, entry, here.keys[entry], point, 0);
  twins[flat_index(at.sample, at.side, runs_of(pairs, 1)) + entry] =
      is_copy(place) ? there.indices[place] : -1;
}

Grid thread_per_point(const Pairs& pairs) { return {flat_count(pairs, runs_of(pairs, kThreads)), kThreads}; }

}  // namespace

CurveOrder CurveOrder::lay_out(const Pairs& batch, Arena& arena, Purpose purpose) {
  const Pairs pairs = batch.each_cloud_once();
  const int64_t points = flat_count(pairs, runs_of(pairs, 1)),
                scratch = pairs.largest_capacity() > kRun ? points : 0;
  return {arena.take<Word64>(pairs.batch * 12),
          arena.take<unsigned>(pairs.batch * 2),
          arena.take<unsigned>(pairs.batch),
          {arena.take<Word64>(points), arena.take<Word64>(scratch)},
          {arena.take<int>(points), arena.take<int>(scratch)},
          purpose};
}

void sort_along_curve(const Pairs& batch, const CurveOrder& order, const Resources& resources) {
  const Pairs pairs = batch.each_cloud_once();
  int merges = 0;
  for (int64_t run = kRun; run < pairs.largest_capacity(); run *= kWays) ++merges;
  const int64_t runs = flat_count(pairs, runs_of(pairs, kRun));
  set_all_bits(order.bounds, order.diagonals + pairs.batch, resources);
  with_coordinate_type(pairs, [&](auto scalar) {
    using T = decltype(scalar);
    launch(measure_clouds<T>, {runs, kThreads}, resources, pairs, order);
    if (order.purpose == CurveOrder::kForMatching)
      launch(test_diagonals<T>, thread_per_point(pairs), resources, pairs, order);
    launch(sort_runs<T>, {runs, kRunThreads, sizeof(RunMemory)}, resources, pairs, order, merges % 2);
    for (int64_t run = kRun; merges--; run *= kWays) {
      launch(merge_runs<T>, thread_per_point(pairs), resources, pairs, order, int(run), merges % 2);
    }
  });
}

void find_twins(const Pairs& pairs, const CurveOrder& order, int* twins, const Resources& resources) {
  with_coordinate_type(pairs, [&](auto scalar) {
    launch(pair_copies<decltype(scalar)>, thread_per_point(pairs), resources, pairs, order, twins);
  });
}

}  // namespace flemme::cuda
