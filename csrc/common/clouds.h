// The input of every operation, and what a call may use to compute it.
#pragma once

#include <cstddef>
#include <functional>

#include "common/scalar.h"

namespace flemme {

// One side of a batch: contiguous (clouds, capacity, dims) coordinates, of which cloud c uses the first
// lengths[c] points. A sample is one pair of clouds. With a selection, many samples can name the same cloud,
// which is then sorted only once.
struct Side {
  const void* coordinates;
  const int64_t* lengths;    // null: every point counts
  const int64_t* selection;  // the cloud of each sample; null: sample s has cloud s
  int64_t clouds;
  int capacity;

  FLEMME_INLINE int64_t cloud_of(int64_t sample) const { return selection ? selection[sample] : sample; }

  // A length outside 1..capacity gives 0, which makes the sample invalid.
  FLEMME_INLINE int size(int64_t cloud) const {
    const int64_t length = cloud >= clouds ? 0 : lengths ? lengths[cloud] : capacity;
    return length >= 1 && length <= capacity ? int(length) : 0;
  }
};

template <typename T>
struct Cloud {
  const T* coordinates;
  int size;
  int dims;

  FLEMME_INLINE const T* operator[](int64_t point) const { return coordinates + point * dims; }
};

// A value for x (side 0) and one for y (side 1). It is not an array, because a GPU moves an array that is
// indexed at run time from its registers to slow memory.
template <typename T>
struct Both {
  T x, y;

  FLEMME_INLINE T operator[](int side) const { return side ? y : x; }
};

struct Pairs {
  Both<Side> sides;
  int64_t batch;
  int dims;
  bool is_double;

  template <typename T>
  FLEMME_INLINE Cloud<T> cloud(int64_t sample, int which) const {
    const Side side = sides[which];
    const int64_t cloud = side.cloud_of(sample);
    return {static_cast<const T*>(side.coordinates) + cloud * side.capacity * dims, side.size(cloud), dims};
  }

  // The batch in which sample c is cloud c of each side, or an empty cloud where that side has no more.
  Pairs each_cloud_once() const {
    Pairs unshared = *this;
    unshared.sides.x.selection = unshared.sides.y.selection = nullptr;
    unshared.batch = greater(sides.x.clouds, sides.y.clouds);
    return unshared;
  }

  FLEMME_INLINE int largest_capacity() const { return greater(sides.x.capacity, sides.y.capacity); }
};

struct Resources {
  int threads;                             // CPU
  std::function<void()> check_interrupt;   // CPU: throws to stop the call
  void* stream;                            // CUDA
  std::function<void*(size_t)> workspace;  // CUDA: call at most once; the memory outlives the launches
};

// Calls `use` with a float or a double, as a tag for the type of the coordinates.
template <typename Use>
void with_coordinate_type(const Pairs& pairs, Use use) {
  pairs.is_double ? use(double{}) : use(float{});
}

// As a template argument: the number of coordinates is known only at run time.
inline constexpr int kAnyDims = 0;

template <int kDims>
FLEMME_INLINE int dims_of(int at_run_time) {
  return kDims == kAnyDims ? at_run_time : kDims;
}

}  // namespace flemme
