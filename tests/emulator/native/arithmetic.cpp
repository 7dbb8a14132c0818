// Instructions in which each lane computes on its own registers. Signed overflow wraps: see -fwrapv.
#include <algorithm>

#include "lanewise.h"

namespace emulator {
namespace {

using Word = Types<uint32_t>;
using Words = Types<uint32_t, uint64_t>;
using LongIntegers = Types<uint32_t, uint64_t, int32_t, int64_t>;
using ShortIntegers = Types<uint16_t, uint32_t, int16_t, int32_t>;

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

template <typename T>
using UnsignedTwice =
    std::conditional_t<sizeof(T) == 2, uint32_t, std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>;
template <typename T>
using SignedTwice =
    std::conditional_t<sizeof(T) == 2, int32_t, std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>;
template <typename T>
using Twice = std::conditional_t<std::is_signed_v<T>, SignedTwice<T>, UnsignedTwice<T>>;

// A card gives all ones for a division by zero. The host would trap, as it would on the least value over -1.
template <typename T>
T quotient(T a, T b) {
  return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b);
}

template <typename T>
T shifted_left(T a, uint32_t count) {
  return count < kBits<T> ? T(a << count) : T(0);
}

template <typename T>
T shifted_right(T a, uint32_t count) {
  return std::is_signed_v<T> || count < kBits<T> ? T(a >> std::min(count, kBits<T> - 1)) : T(0);
}

template <typename T>
T low_bits(uint32_t count) {
  return T(shifted_left(T(1), count) - 1);
}

template <typename T>
T extract_field(T a, uint32_t position, uint32_t length) {
  const T field = shifted_right(a, position), kept = low_bits<T>(length);
  const bool is_negative = std::is_signed_v<T> && length && shifted_right(field, length - 1) & 1;
  return is_negative ? field | ~kept : field & kept;
}

// The position of the highest bit that is not a sign bit, or all ones.
template <typename T>
uint32_t highest_bit(T a) {
  return std::bit_width(std::make_unsigned_t<T>(std::is_signed_v<T> && a >> (kBits<T> - 1) ? ~a : a)) - 1;
}

template <typename T>
T reversed(T a) {
  const auto swap = [&](uint32_t step, uint64_t evens) {
    a = (a >> step & T(evens)) | (a & T(evens)) << step;
  };
  swap(1, 0x5555555555555555);
  swap(2, 0x3333333333333333);
  swap(4, 0x0f0f0f0f0f0f0f0f);
  return sizeof(T) == 4 ? __builtin_bswap32(a) : __builtin_bswap64(a);
}

uint64_t joined(uint32_t low, uint32_t high) { return uint64_t(high) << 32 | low; }

uint32_t permuted(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    const uint32_t selector = selectors >> 4 * byte, picked = joined(a, b) >> 8 * (selector & 7) & 255;
    result |= (selector & 8 ? (picked >> 7) * 255 : picked) << 8 * byte;
  }
  return result;
}

uint32_t by_truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t truths) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(truths >> row & 1);
  }
  return result;
}

template <typename Half>
Ticks unpack(Warp& warp, const Instruction& instruction, Mask active) {
  const Row* const whole = warp[instruction.operands[2]];
  for (int half : {0, 1}) {
    write(warp, instruction.operands[half], active,
          [&](int lane) { return Half(read<Twice<Half>>(whole, lane) >> half * kBits<Half>); });
  }
  return 0;
}

// Addresses make this the most frequent instruction, and it is faster without joining the words.
Ticks add_wide(Warp& warp, const Instruction& instruction, Mask active) {
  const Row *const a = warp[instruction.operands[1]], *const b = warp[instruction.operands[2]];
  Row low, high;
  for (int lane = 0; lane < kLanes; ++lane) {
    low.lanes[lane] = a[0].lanes[lane] + b[0].lanes[lane];
    high.lanes[lane] = a[1].lanes[lane] + b[1].lanes[lane] + (low.lanes[lane] < a[0].lanes[lane]);
  }
  Row* const sum = warp[instruction.operands[0]];
  write_row(sum[0], low, active);
  write_row(sum[1], high, active);
  return 0;
}

void define_integer_arithmetic(InstructionTable& t) {
  define(t, "add", Numbers{}, []<class T>(T a, T b) -> T { return a + b; });
  t["add.s64"] = t["add.u64"] = {add_wide};
  define(t, "sub", Numbers{}, []<class T>(T a, T b) -> T { return a - b; });
  define(t, "min", Numbers{}, []<class T>(T a, T b) { return minimum(a, b); });
  define(t, "max", Numbers{}, []<class T>(T a, T b) { return maximum(a, b); });
  define(t, "neg", Signed{}, []<class T>(T a) -> T { return -a; });
  define(t, "abs", Signed{}, []<class T>(T a) -> T { return a < 0 ? -a : a; });
  define(t, "mul.lo", Integers{}, []<class T>(T a, T b) -> T { return a * b; });
  define(t, "mul.hi", Integers{}, []<class T>(T a, T b) -> T { return Twice<T>(a) * b >> kBits<T>; });
  define(t, "mul.wide", ShortIntegers{}, []<class T>(T a, T b) { return Twice<T>(a) * b; });
  define(t, "mad.lo", Integers{}, []<class T>(T a, T b, T c) -> T { return a * b + c; });
  define(t, "mad.wide", ShortIntegers{}, []<class T>(T a, T b, Twice<T> c) { return Twice<T>(a) * b + c; });
  define(t, "div", Integers{}, []<class T>(T a, T b) { return quotient(a, b); });
  define(t, "rem", Integers{}, []<class T>(T a, T b) -> T { return a - quotient(a, b) * b; });
}

// The approximate instructions get the exact result, which is one that their tolerance allows.
void define_float_arithmetic(InstructionTable& t) {
  define(t, "mul", Floats{}, []<class T>(T a, T b) { return a * b; });
  define(t, "div", Floats{}, []<class T>(T a, T b) { return a / b; });
  define(t, "fma", Floats{}, []<class T>(T a, T b, T c) { return std::fma(a, b, c); });
  define(t, "neg", Floats{}, []<class T>(T a) { return -a; });
  define(t, "abs", Floats{}, []<class T>(T a) { return std::abs(a); });
  define(t, "copysign", Floats{}, []<class T>(T sign, T a) { return std::copysign(a, sign); });
  define(t, "rcp", Floats{}, []<class T>(T a) { return 1 / a; });
  define(t, "sqrt", Floats{}, []<class T>(T a) { return std::sqrt(a); });
  define(t, "rsqrt", Floats{}, []<class T>(T a) { return 1 / std::sqrt(a); });
  define(t, "ex2", Types<float>{}, []<class T>(T a) { return std::exp2(a); });
  define(t, "lg2", Types<float>{}, []<class T>(T a) { return std::log2(a); });
  define(t, "sin", Types<float>{}, []<class T>(T a) { return std::sin(a); });
  define(t, "cos", Types<float>{}, []<class T>(T a) { return std::cos(a); });
}

void define_comparisons(InstructionTable& t) {
  define(t, "setp.eq", Numbers{}, []<class T>(T a, T b) -> uint32_t { return a == b; });
  define(t, "setp.ne", Numbers{}, []<class T>(T a, T b) -> uint32_t { return (a < b) | (a > b); });
  define(t, "setp.lt", Numbers{}, []<class T>(T a, T b) -> uint32_t { return a < b; });
  define(t, "setp.le", Numbers{}, []<class T>(T a, T b) -> uint32_t { return a <= b; });
  define(t, "setp.gt", Numbers{}, []<class T>(T a, T b) -> uint32_t { return a > b; });
  define(t, "setp.ge", Numbers{}, []<class T>(T a, T b) -> uint32_t { return a >= b; });
  define(t, "setp.equ", Floats{}, []<class T>(T a, T b) -> uint32_t { return !((a < b) | (a > b)); });
  define(t, "setp.neu", Floats{}, []<class T>(T a, T b) -> uint32_t { return a != b; });
  define(t, "setp.ltu", Floats{}, []<class T>(T a, T b) -> uint32_t { return !(a >= b); });
  define(t, "setp.leu", Floats{}, []<class T>(T a, T b) -> uint32_t { return !(a > b); });
  define(t, "setp.gtu", Floats{}, []<class T>(T a, T b) -> uint32_t { return !(a <= b); });
  define(t, "setp.geu", Floats{}, []<class T>(T a, T b) -> uint32_t { return !(a < b); });
  define(t, "setp.num", Floats{}, []<class T>(T a, T b) -> uint32_t { return (a == a) & (b == b); });
  define(t, "setp.nan", Floats{}, []<class T>(T a, T b) -> uint32_t { return (a != a) | (b != b); });
}

// Only the lowest bit of a predicate counts, so predicates share the handlers of 32-bit words.
void define_moves_and_logic(InstructionTable& t) {
  define(t, "mov", Unsigned{}, []<class T>(T a) { return a; });
  define(t, "selp", Unsigned{}, []<class T>(T a, T b, uint32_t is_first) { return is_first & 1 ? a : b; });
  define(t, "and", Unsigned{}, []<class T>(T a, T b) -> T { return a & b; });
  define(t, "or", Unsigned{}, []<class T>(T a, T b) -> T { return a | b; });
  define(t, "xor", Unsigned{}, []<class T>(T a, T b) -> T { return a ^ b; });
  define(t, "not", Unsigned{}, []<class T>(T a) -> T { return ~a; });
  for (const std::string name : {"mov", "and", "or", "xor", "not"}) t[name + ".pred"] = t[name + ".u32"];
  define(t, "pack", Word{}, []<class T>(T low, T high) { return high << 16 | (low & 0xffff); });
  t["pack.u64"] = lanewise([](uint32_t low, uint32_t high) { return joined(low, high); });
  t["unpack.u32"] = {unpack<uint16_t>, 2};
  t["unpack.u64"] = {unpack<uint32_t>, 2};
}

void define_bit_operations(InstructionTable& t) {
  define(t, "shl", Unsigned{}, []<class T>(T a, uint32_t count) { return shifted_left(a, count); });
  define(t, "shr", Integers{}, []<class T>(T a, uint32_t count) { return shifted_right(a, count); });
  define(t, "shf.l.wrap", Word{}, []<class T>(T a, T b, T n) -> T { return joined(a, b) << n % 32 >> 32; });
  define(t, "shf.r.wrap", Word{}, []<class T>(T a, T b, T n) -> T { return joined(a, b) >> n % 32; });
  define(t, "shf.l.clamp", Word{},
         []<class T>(T a, T b, T n) -> T { return joined(a, b) << std::min(n, 32u) >> 32; });
  define(t, "shf.r.clamp", Word{},
         []<class T>(T a, T b, T n) -> T { return joined(a, b) >> std::min(n, 32u); });
  define(t, "popc", Words{}, []<class T>(T a) -> uint32_t { return std::popcount(a); });
  define(t, "clz", Words{}, []<class T>(T a) -> uint32_t { return std::countl_zero(a); });
  define(t, "brev", Words{}, []<class T>(T a) { return reversed(a); });
  define(t, "bfind", LongIntegers{}, []<class T>(T a) { return highest_bit(a); });
  define(t, "bfind.shiftamt", LongIntegers{},
         []<class T>(T a) { return highest_bit(a) == ~0u ? ~0u : kBits<T> - 1 - highest_bit(a); });
  define(t, "bfe", LongIntegers{},
         []<class T>(T a, uint8_t position, uint8_t length) { return extract_field(a, position, length); });
  define(t, "bfi", Words{}, []<class T>(T field, T into, uint8_t position, uint8_t length) -> T {
    const T replaced = shifted_left(low_bits<T>(length), position);
    return (into & ~replaced) | (shifted_left(field, position) & replaced);
  });
  define(t, "prmt", Word{}, []<class T>(T a, T b, T selectors) { return permuted(a, b, selectors); });
  define(t, "lop3", Word{}, []<class T>(T a, T b, T c, T truths) { return by_truth_table(a, b, c, truths); });
}

}  // namespace

void define_arithmetic(InstructionTable& table) {
  define_integer_arithmetic(table);
  define_float_arithmetic(table);
  define_comparisons(table);
  define_moves_and_logic(table);
  define_bit_operations(table);
}

}  // namespace emulator
