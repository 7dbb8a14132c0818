// Turns the names in a kernel's text into rows: its registers, numbers, variables and special registers.
#pragma once

#include "module.h"

namespace emulator {

class Operands {
 public:
  Operands(const Module& module, Kernel& kernel) : module_(module), kernel_(kernel) {}

  // Takes a .reg, .param, .shared or .local statement.
  void declare(const std::string& statement);
  Operand operator[](const std::string& name);
  Operand new_register(bool is_wide);

  // Call it last, since dynamic shared memory starts where the static ends.
  void finish();

 private:
  Operand new_constant(uint64_t value);
  Operand variable(const std::string& statement);

  const Module& module_;
  Kernel& kernel_;
  std::map<std::string, Operand> known_;
  std::map<std::string, bool> is_family_wide_;  // by the prefix of numbered registers, such as %rd
  std::vector<Operand> dynamic_shared_;
};

// Lets registers that live between two branches share rows, so that a warp's rows fit in the host's cache.
void share_rows(Kernel& kernel);

}  // namespace emulator
