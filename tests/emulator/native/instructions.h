// The table of instructions. Each family of them has a file that adds its own.
#pragma once

#include <map>
#include <string>

#include "warp.h"

namespace emulator {

struct Semantics {
  Handler run;
  int results = 1;
  Flow flow = Flow::kNext;
};

// Keys are opcodes without the modifiers that change no result here, and with "u32" for "b32" and so on.
using InstructionTable = std::map<std::string, Semantics>;

void define_arithmetic(InstructionTable& table);
void define_conversions(InstructionTable& table);
void define_memory_accesses(InstructionTable& table);
void define_collectives(InstructionTable& table);

// Sets the handler, flow and costs of an instruction. Throws if the opcode is unknown.
void look_up(const std::string& opcode, Instruction& instruction);

template <typename... Ts>
struct Types {
  // Calls `visit` with a value of each type.
  template <typename Visit>
  static void for_each(Visit visit) {
    (visit(Ts{}), ...);
  }
};

using Unsigned = Types<uint16_t, uint32_t, uint64_t>;
using Signed = Types<int16_t, int32_t, int64_t>;
using Integers = Types<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t>;
using IntegersAndBytes = Types<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t>;
using Floats = Types<float, double>;
using Numbers = Types<uint16_t, uint32_t, uint64_t, int16_t, int32_t, int64_t, float, double>;

template <typename T>
std::string suffix() {
  if (std::is_same_v<T, bool>) return ".pred";
  return (std::is_floating_point_v<T> ? ".f"
          : std::is_signed_v<T>       ? ".s"
                                      : ".u") +
         std::to_string(8 * sizeof(T));
}

}  // namespace emulator
