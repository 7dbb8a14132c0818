// Arithmetic that the shared rules are written in. cpu/lanes.h gives the same names to vectors.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define FLEMME_INLINE __host__ __device__ __forceinline__
#elif defined(__SANITIZE_ADDRESS__)
// With every access checked, the inlined loops would take many minutes to compile.
#define FLEMME_INLINE inline
#define FLEMME_FLATTEN
#else
#define FLEMME_INLINE inline __attribute__((always_inline))
#define FLEMME_FLATTEN __attribute__((flatten))
#endif

namespace flemme {

template <typename T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <typename T>
inline constexpr T kLargest = std::numeric_limits<T>::max();
template <typename T>
inline constexpr T kSmallest = std::numeric_limits<T>::min();
template <typename T>
inline constexpr T kUlp = std::numeric_limits<T>::epsilon();
template <typename T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

// The build forbids compilers to fuse a multiply and an add, and code asks for it here instead. So one
// formula gives the same bits wherever it is used.
template <typename T, typename = std::enable_if_t<std::is_floating_point_v<T>>>
FLEMME_INLINE T multiply_add(T a, T b, T c) {
#if defined(__CUDACC__) || defined(__FMA__) || defined(__aarch64__)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

template <typename T>
FLEMME_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
FLEMME_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

#ifdef __CUDACC__
// On a GPU these take one instruction, and a comparison takes two. They ignore NaN, so the kernels check
// their input for it separately.
FLEMME_INLINE float lesser(float a, float b) { return fminf(a, b); }
FLEMME_INLINE float greater(float a, float b) { return fmaxf(a, b); }
#endif

template <typename T>
FLEMME_INLINE T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

FLEMME_INLINE float magnitude(float a) { return fabsf(a); }
FLEMME_INLINE double magnitude(double a) { return fabs(a); }
FLEMME_INLINE float root(float a) { return sqrtf(a); }
FLEMME_INLINE double root(double a) { return sqrt(a); }

template <typename T>
FLEMME_INLINE bool is_finite(T a) {
  return magnitude(a) <= kLargest<T>;
}

template <typename T>
FLEMME_INLINE constexpr T divide_up(T count, std::common_type_t<T> size) {
  return (count + size - 1) / size;
}

template <typename To, typename From>
FLEMME_INLINE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace flemme
