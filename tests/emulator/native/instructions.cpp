#include "instructions.h"

#include <set>

#include "costs.h"
#include "text.h"

namespace emulator {
namespace {

Ticks do_nothing(Warp&, const Instruction&, Mask) { return 0; }

Ticks trap(Warp&, const Instruction&, Mask active) { throw Fault{"a trap", first_lane(active)}; }

InstructionTable all_instructions() {
  InstructionTable table = {
      {"bra", {do_nothing, 0, Flow::kBranch}},
      {"brx.idx", {do_nothing, 0, Flow::kIndexedBranch}},
      {"ret", {do_nothing, 0, Flow::kExit}},
      {"exit", {do_nothing, 0, Flow::kExit}},
      {"trap", {trap, 0}},
      // The host's memory is always in order. A fence is no barrier, so it excuses no race.
      {"membar", {do_nothing, 0}},
      {"fence", {do_nothing, 0}},
  };
  define_arithmetic(table);
  define_conversions(table);
  define_memory_accesses(table);
  define_collectives(table);
  return table;
}

// The default rounding, accuracies, cache hints, scopes and memory orders.
bool changes_no_result(const std::string& modifier) {
  static const std::set<std::string> kModifiers = {"rn",  "approx", "full", "uni", "aligned", "nc",     "ca",
                                                   "cg",  "cs",     "lu",   "cv",  "wb",      "wt",     "cta",
                                                   "gpu", "sys",    "gl",   "sc",  "weak",    "acq_rel"};
  return kModifiers.contains(modifier) || modifier.starts_with("L1::") || modifier.starts_with("L2::");
}

bool is_type(const std::string& part, const std::string& kinds) {
  return part.size() > 1 && kinds.find(part[0]) != kinds.npos && std::isdigit(part[1]);
}

}  // namespace

void look_up(const std::string& opcode, Instruction& instruction) {
  static const InstructionTable table = all_instructions();
  static const std::set<std::string> kOrders = {"volatile", "relaxed", "acquire", "release"};
  const std::vector<std::string> parts = split(opcode, ".");
  std::string key = parts[0];
  // These only move bits, so every type of one size is the same to them.
  const std::string as_unsigned = key == "mov" || key == "selp" || key == "st" ? "bfs"
                                  : key == "ld"                                ? "bf"
                                                                               : "b";
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i] == "ftz") {
      instruction.flushes_subnormals = true;
    } else if (kOrders.contains(parts[i])) {
      instruction.is_volatile = true;
    } else if (!changes_no_result(parts[i])) {
      key += "." + (is_type(parts[i], as_unsigned) ? "u" + parts[i].substr(1) : parts[i]);
    }
  }
  const auto found = table.find(key);
  if (found == table.end()) throw std::runtime_error("unknown instruction " + opcode);
  const Cost cost = cost_of(parts);
  instruction.run = found->second.run;
  instruction.result_count = found->second.results;
  instruction.flow = found->second.flow;
  instruction.latency = cycles(cost.latency);
  instruction.issue = cycles(cost.issue);
}

}  // namespace emulator
