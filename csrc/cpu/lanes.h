// Sixteen numbers at once, in as many registers as the instruction set needs.
//
// The CPU back end is compiled once per instruction set, into the namespace FLEMME_ISA.
#pragma once

#if defined(__SSE2__)
// GCC 12 warns of the vectors that its own header leaves undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include <array>
#include <utility>

#include "common/scalar.h"

namespace flemme::FLEMME_ISA {

// This many floats fill an AVX-512 vector, and this many points make a tile. With smaller tiles a search
// spends its time on box tests, and with larger ones it skips too few points.
inline constexpr int kLanes = 16;

#if defined(__AVX512F__)
inline constexpr int kRegisterBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32, kRegisters = 16;
#else
inline constexpr int kRegisterBytes = 16, kRegisters = 16;
#endif

template <typename Do, int... kStep>
FLEMME_INLINE void unrolled(Do run, std::integer_sequence<int, kStep...>) {
  (run(kStep), ...);
}

// Compilers keep an array in registers only if they see constant indices.
template <int kSteps, typename Do>
FLEMME_INLINE void unrolled(Do run) {
  unrolled(run, std::make_integer_sequence<int, kSteps>{});
}

// The integer as wide as T. Comparisons give lanes of it, all ones where true.
template <typename T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <typename T>
struct Lanes {
  typedef T Register __attribute__((vector_size(kRegisterBytes)));
  typedef T Unaligned __attribute__((vector_size(kRegisterBytes), aligned(sizeof(T))));
  static constexpr int kWidth = kRegisterBytes / sizeof(T);
  static constexpr int kParts = kLanes / kWidth;

  Register part[kParts];

  Lanes() = default;
  FLEMME_INLINE Lanes(T value) {
    unrolled<kParts>([&](int p) { part[p] = value - Register{}; });
  }

  template <typename Make>
  FLEMME_INLINE static Lanes from_parts(Make make) {
    Lanes result;
    unrolled<kParts>([&](int p) { result.part[p] = (Register)make(p); });
    return result;
  }

  template <typename Make>
  FLEMME_INLINE static Lanes from_lanes(Make make) {
    return from_parts(
        [&](int p) { return fill(make, p * kWidth, std::make_integer_sequence<int, kWidth>{}); });
  }

  FLEMME_INLINE static Lanes load(const T* from) {
    return from_parts([&](int p) { return *reinterpret_cast<const Unaligned*>(from + p * kWidth); });
  }

  FLEMME_INLINE void store(T* to) const {
    unrolled<kParts>([&](int p) { *reinterpret_cast<Unaligned*>(to + p * kWidth) = part[p]; });
  }

  FLEMME_INLINE T operator[](int lane) const { return reinterpret_cast<const T*>(part)[lane]; }
  FLEMME_INLINE T first() const { return part[0][0]; }

 private:
  template <typename Make, int... kLane>
  FLEMME_INLINE static Register fill(Make make, int offset, std::integer_sequence<int, kLane...>) {
    return Register{T(make(offset + kLane))...};
  }
};

template <typename T>
using Integers = Lanes<IntegerLike<T>>;

#define FLEMME_LANEWISE(Result, op)                                              \
  template <typename T>                                                          \
  FLEMME_INLINE Result<T> operator op(Lanes<T> a, Lanes<T> b) {                  \
    return Result<T>::from_parts([&](int p) { return a.part[p] op b.part[p]; }); \
  }
FLEMME_LANEWISE(Lanes, +)
FLEMME_LANEWISE(Lanes, -)
FLEMME_LANEWISE(Lanes, *)
FLEMME_LANEWISE(Lanes, /)
FLEMME_LANEWISE(Lanes, &)
FLEMME_LANEWISE(Lanes, |)
FLEMME_LANEWISE(Integers, <)
FLEMME_LANEWISE(Integers, <=)
FLEMME_LANEWISE(Integers, ==)
#undef FLEMME_LANEWISE

// Picks the x86 intrinsic for the register's width and for T. Other processors get loops over the lanes,
// which the compiler vectorises.
#if defined(__AVX512F__)
#define FLEMME_X86(name, ...) FLEMME_BY_WIDTH(_mm512_##name, __m512, __VA_ARGS__)
#elif defined(__AVX2__)
#define FLEMME_X86(name, ...) FLEMME_BY_WIDTH(_mm256_##name, __m256, __VA_ARGS__)
#elif defined(__SSE2__)
#define FLEMME_X86(name, ...) FLEMME_BY_WIDTH(_mm_##name, __m128, __VA_ARGS__)
#endif
#define FLEMME_BY_WIDTH(name, Type, ...)     \
  if constexpr (sizeof(T) == 4) {            \
    using Native [[maybe_unused]] = Type;    \
    return name##_ps(__VA_ARGS__);           \
  } else {                                   \
    using Native [[maybe_unused]] = Type##d; \
    return name##_pd(__VA_ARGS__);           \
  }

using flemme::greater;
using flemme::lesser;
using flemme::magnitude;
using flemme::multiply_add;
using flemme::root;

template <typename T>
FLEMME_INLINE Lanes<T> select(Integers<T> where, Lanes<T> then, Lanes<T> otherwise) {
  return Lanes<T>::from_parts([&](int p) { return where.part[p] ? then.part[p] : otherwise.part[p]; });
}

template <typename T, typename Register>
FLEMME_INLINE Register lesser_register(Register a, Register b) {
#ifdef FLEMME_X86
  FLEMME_X86(min, a, b)
#else
  return a < b ? a : b;
#endif
}

template <typename T, typename Register>
FLEMME_INLINE Register greater_register(Register a, Register b) {
#ifdef FLEMME_X86
  FLEMME_X86(max, a, b)
#else
  return a > b ? a : b;
#endif
}

template <typename T>
FLEMME_INLINE Lanes<T> lesser(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>::from_parts([&](int p) { return lesser_register<T>(a.part[p], b.part[p]); });
}

template <typename T>
FLEMME_INLINE Lanes<T> greater(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>::from_parts([&](int p) { return greater_register<T>(a.part[p], b.part[p]); });
}

template <typename T>
FLEMME_INLINE Lanes<T> magnitude(Lanes<T> a) {
  using Bits = typename Integers<T>::Register;
  return Lanes<T>::from_parts([&](int p) { return (Bits)a.part[p] & kLargest<IntegerLike<T>>; });
}

template <typename T>
FLEMME_INLINE Lanes<T> root(Lanes<T> a) {
#ifdef FLEMME_X86
  return Lanes<T>::from_parts([&](int p) { FLEMME_X86(sqrt, a.part[p]) });
#else
  return Lanes<T>::from_lanes([&](int lane) { return root(a[lane]); });
#endif
}

template <typename T>
FLEMME_INLINE Lanes<T> multiply_add(Lanes<T> a, Lanes<T> b, Lanes<T> c) {
#if defined(__AVX2__)
  return Lanes<T>::from_parts([&](int p) { FLEMME_X86(fmadd, a.part[p], b.part[p], c.part[p]) });
#elif defined(__aarch64__)
  return Lanes<T>::from_lanes([&](int lane) { return multiply_add(a[lane], b[lane], c[lane]); });
#else
  return a * b + c;
#endif
}

// Bit l is set where lane l of a comparison is true.
template <typename T>
FLEMME_INLINE unsigned bits(Lanes<T> where) {
  const auto of_register = [](auto part) -> unsigned {
#if defined(__AVX512F__)
    return sizeof(T) == 4 ? _mm512_movepi32_mask((__m512i)part) : _mm512_movepi64_mask((__m512i)part);
#elif defined(FLEMME_X86)
    FLEMME_X86(movemask, (Native)part)
#else
    unsigned result = 0;
    for (int lane = 0; lane < Lanes<T>::kWidth; ++lane) result |= part[lane] & (1 << lane);
    return result;
#endif
  };
  unsigned result = 0;
  unrolled<Lanes<T>::kParts>([&](int p) { result |= of_register(where.part[p]) << (p * where.kWidth); });
  return result;
}

#undef FLEMME_X86
#undef FLEMME_BY_WIDTH

FLEMME_INLINE int count_bits(unsigned mask) { return __builtin_popcount(mask); }
FLEMME_INLINE int lowest_bit(unsigned mask) { return __builtin_ctz(mask); }
FLEMME_INLINE unsigned first_lanes(int count) { return (1u << lesser(count, kLanes)) - 1; }

template <typename T>
FLEMME_INLINE Integers<T> lane_numbers() {
  return Integers<T>::from_lanes([](int lane) { return lane; });
}

template <int kStep, typename Register, int... kLane>
FLEMME_INLINE Register swap_within(Register a, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, a, (kLane ^ kStep)...);
#else
  return __builtin_shuffle(a, decltype(a < a){(kLane ^ kStep)...});
#endif
}

// Lane l takes the value of lane l ^ kStep.
template <int kStep, typename T>
FLEMME_INLINE Lanes<T> swap_lanes(Lanes<T> a) {
  constexpr int kWidth = Lanes<T>::kWidth;
  return Lanes<T>::from_parts([&](int p) {
    return swap_within<kStep % kWidth>(a.part[p ^ kStep / kWidth], std::make_integer_sequence<int, kWidth>{});
  });
}

// Each lane becomes the least (or the greatest) of the lanes whose numbers differ from its own only in the
// given bits. So <8, 4, 2, 1> covers all sixteen.
template <int... kStep, typename T>
FLEMME_INLINE Lanes<T> least_across(Lanes<T> a) {
  ((a = lesser(a, swap_lanes<kStep>(a))), ...);
  return a;
}

template <int... kStep, typename T>
FLEMME_INLINE Lanes<T> greatest_across(Lanes<T> a) {
  ((a = greater(a, swap_lanes<kStep>(a))), ...);
  return a;
}

template <typename T>
FLEMME_INLINE T least(Lanes<T> a) {
  return least_across<8, 4, 2, 1>(a).first();
}

template <typename T>
FLEMME_INLINE T greatest(Lanes<T> a) {
  return greatest_across<8, 4, 2, 1>(a).first();
}

#if defined(__AVX2__) && !defined(__AVX512F__)
// For each mask of a register's lanes, the 32-bit words that bring the chosen lanes to the front.
template <int kWidth>
inline constexpr auto kPackings = [] {
  std::array<std::array<uint8_t, 8>, 1 << kWidth> table{};
  for (int mask = 0; mask < 1 << kWidth; ++mask) {
    for (int word = 0, filled = 0; word < 8; ++word) {
      if (mask >> (word * kWidth / 8) & 1) table[mask][filled++] = word;
    }
  }
  return table;
}();
#endif

// Writes the chosen lanes in order and returns their end. Up to kLanes elements may be overwritten.
template <typename T>
FLEMME_INLINE T* pack(T* to, Lanes<T> a, unsigned chosen) {
  constexpr int kWidth = Lanes<T>::kWidth;
  unrolled<Lanes<T>::kParts>([&](int p) {
    const unsigned mask = chosen >> (p * kWidth) & first_lanes(kWidth);
#if defined(__AVX512F__)
    _mm512_storeu_si512(to, sizeof(T) == 4 ? _mm512_maskz_compress_epi32(mask, (__m512i)a.part[p])
                                           : _mm512_maskz_compress_epi64(mask, (__m512i)a.part[p]));
    to += count_bits(mask);
#elif defined(__AVX2__)
    const __m256i order =
        _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)kPackings<kWidth>[mask].data()));
    _mm256_storeu_si256((__m256i*)to, _mm256_permutevar8x32_epi32((__m256i)a.part[p], order));
    to += count_bits(mask);
#else
    for (int lane = 0; lane < kWidth; ++lane) {
      *to = a.part[p][lane];
      to += mask >> lane & 1;
    }
#endif
  });
  return to;
}

}  // namespace flemme::FLEMME_ISA
