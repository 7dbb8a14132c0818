// Makes an instruction from a function of one lane's values.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "instructions.h"

namespace emulator {

// A float below `least` becomes a zero, as the .ftz modifier asks. Other types pass unchanged.
template <typename T>
EMULATOR_INLINE T flushed(T value, float least) {
  if constexpr (std::is_same_v<T, float>) return std::abs(value) < least ? std::copysign(0.0f, value) : value;
  return value;
}

// Every float32 NaN that a card computes has the same bits.
template <typename T>
EMULATOR_INLINE T canonical(T value) {
  if constexpr (std::is_same_v<T, float>) return value != value ? std::bit_cast<float>(0x7fffffff) : value;
  return value;
}

// Like the card's, these prefer a number to NaN, and order the two zeros.
template <typename T>
EMULATOR_INLINE T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return ((a < b) | (b != b) | ((a == b) & (std::copysign(T(1), a) < 0))) ? a : b;
  }
  return a < b ? a : b;
}

template <typename T>
EMULATOR_INLINE T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return -minimum(-a, -b);
  return a > b ? a : b;
}

template <typename Function, typename Result, typename... Arguments>
Ticks run_lanewise(Warp& warp, const Instruction& instruction, Mask active) {
  const float least = instruction.flushes_subnormals ? std::numeric_limits<float>::min() : 0;
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const Row* const sources[] = {warp[instruction.operands[1 + kIndex]]...};
    write(warp, instruction.operands[0], active, [&](int lane) -> Result {
      return canonical(flushed(Function{}(flushed(read<Arguments>(sources[kIndex], lane), least)...), least));
    });
  }(std::index_sequence_for<Arguments...>{});
  return 0;
}

template <typename Function, typename Result, typename... Arguments>
Semantics lanewise(Result (Function::*)(Arguments...) const) {
  return {run_lanewise<Function, Result, Arguments...>};
}

template <typename Function>
Semantics lanewise(Function) {
  return lanewise(&Function::operator());
}

// Defines `name.type` for each of the types. `Function` is a lambda with one template parameter, the type.
// It also runs on the stale values of inactive lanes, so it must not trap.
template <typename... Ts, typename Function>
void define(InstructionTable& table, const std::string& name, Types<Ts...>, Function) {
  ((table[name + suffix<Ts>()] = lanewise(&Function::template operator()<Ts>)), ...);
}

}  // namespace emulator
