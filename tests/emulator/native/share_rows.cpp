#include <algorithm>

#include "operands.h"

namespace emulator {
namespace {

// Where a register is mentioned.
struct Life {
  int first = -1, last = -1;
  bool is_brief = false;  // whether it is set before it is read, with no way in or out between the two
};

template <typename Visit>
void for_each_register(Instruction& instruction, Visit visit) {
  const auto consider = [&](Operand& operand, bool is_result) {
    if (!operand.is_constant && operand.row >= kFirstFreeRow) visit(operand, is_result);
  };
  consider(instruction.guard, false);
  for (int i = instruction.operand_count - 1; i >= 0; --i) {
    consider(instruction.operands[i], i < instruction.result_count);
  }
}

std::vector<Life> lives_of_registers(Kernel& kernel) {
  std::vector<bool> is_target(kernel.code.size());
  for (const Instruction& instruction : kernel.code) {
    if (instruction.flow == Flow::kBranch) is_target[instruction.immediate] = true;
  }
  for (const std::vector<int>& targets : kernel.branch_tables) {
    for (int target : targets) is_target[target] = true;
  }
  std::vector<Life> lives(kernel.rows);
  for (int at = 0, run_start = 0; at < int(kernel.code.size()); ++at) {
    Instruction& instruction = kernel.code[at];
    if (is_target[at]) run_start = at;
    for_each_register(instruction, [&](Operand operand, bool is_result) {
      Life& life = lives[operand.row];
      if (life.first < 0) life = {at, at, is_result && !instruction.is_guarded};
      life.last = at;
      life.is_brief &= life.first >= run_start;
    });
    if (instruction.flow == Flow::kBranch) run_start = at + 1;
  }
  return lives;
}

}  // namespace

void share_rows(Kernel& kernel) {
  const std::vector<Life> lives = lives_of_registers(kernel);
  std::vector<uint16_t> new_rows(kernel.rows), spare_rows[2];  // spare ones by width
  kernel.rows = kFirstFreeRow;
  const auto take = [&](bool is_wide, bool may_share) -> uint16_t {
    std::vector<uint16_t>& spare = spare_rows[is_wide];
    if (!may_share || spare.empty()) return (kernel.rows += 1 + is_wide) - 1 - is_wide;
    const uint16_t row = spare.back();
    spare.pop_back();
    return row;
  };
  for (SpecialRegister& special : kernel.special_registers) {
    special.row = new_rows[special.row] = take(true, false);
  }
  for (int at = 0; at < int(kernel.code.size()); ++at) {
    std::vector<Operand> ended;
    for_each_register(kernel.code[at], [&](Operand& operand, bool) {
      const Life& life = lives[operand.row];
      uint16_t& row = new_rows[operand.row];
      if (!row) row = take(operand.is_wide, life.is_brief);
      operand.row = row;
      if (life.is_brief && life.last == at) ended.push_back(operand);
    });
    for (Operand operand : ended) {
      std::vector<uint16_t>& spare = spare_rows[operand.is_wide];
      if (!std::count(spare.begin(), spare.end(), operand.row)) spare.push_back(operand.row);
    }
  }
}

}  // namespace emulator
