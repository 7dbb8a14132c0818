// The input of every operation, and what a call may use to compute it.
#pragma once

#include <cstddef>
#include <functional>

#include "common/scalar.h"

namespace flemme {

// One side of a batch: contiguous (batch, capacity, dims) coordinates, of which sample b uses the first
// lengths[b] points.
struct Side {
  const void* coordinates;
  const int64_t* lengths;  // null: every point counts
  int capacity;

  // 0 for a length outside 1..capacity, which makes the sample invalid.
  FLEMME_INLINE int size(int64_t sample) const {
    const int64_t length = lengths ? lengths[sample] : capacity;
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

// A value for x and one for y. Indexing selects, since a real array would leave a GPU's registers.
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
    return {static_cast<const T*>(side.coordinates) + sample * side.capacity * dims, side.size(sample), dims};
  }

  FLEMME_INLINE int largest_capacity() const { return greater(sides.x.capacity, sides.y.capacity); }
};

struct Resources {
  int threads;                             // CPU
  std::function<void()> check_interrupt;   // CPU: throws to stop the call
  void* stream;                            // CUDA
  std::function<void*(size_t)> workspace;  // CUDA: asked at most once; the memory outlives the launches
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
