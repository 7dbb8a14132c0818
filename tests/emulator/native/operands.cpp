#include "operands.h"

#include <algorithm>
#include <cstring>

#include "text.h"

namespace emulator {
namespace {

using Fill = void (*)(Row*, const Position&);

template <typename ValueOf>
Fill special(ValueOf) {
  return [](Row* rows, const Position& position) {
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const uint64_t value = ValueOf{}(position, lane);
      rows[0].lanes[lane] = value, rows[1].lanes[lane] = value >> 32;
    }
  };
}

// Most launches have one axis, and dividing for every lane would slow down their blocks' start.
uint32_t along_x(uint32_t index, Extent extent) {
  return extent.y * extent.z == 1 ? index : index % extent.x;
}

using At = const Position&;
const std::map<std::string, Fill> kSpecialRegisters = {
    {"%tid.x", special([](At at, uint32_t lane) { return along_x(at.first_thread + lane, at.block); })},
    {"%tid.y",
     special([](At at, uint32_t lane) { return (at.first_thread + lane) / at.block.x % at.block.y; })},
    {"%tid.z",
     special([](At at, uint32_t lane) { return (at.first_thread + lane) / at.block.x / at.block.y; })},
    {"%ctaid.x", special([](At at, uint32_t) { return along_x(at.block_index, at.grid); })},
    {"%ctaid.y", special([](At at, uint32_t) { return at.block_index / at.grid.x % at.grid.y; })},
    {"%ctaid.z", special([](At at, uint32_t) { return at.block_index / at.grid.x / at.grid.y; })},
    {"%ntid.x", special([](At at, uint32_t) { return at.block.x; })},
    {"%ntid.y", special([](At at, uint32_t) { return at.block.y; })},
    {"%ntid.z", special([](At at, uint32_t) { return at.block.z; })},
    {"%nctaid.x", special([](At at, uint32_t) { return at.grid.x; })},
    {"%nctaid.y", special([](At at, uint32_t) { return at.grid.y; })},
    {"%nctaid.z", special([](At at, uint32_t) { return at.grid.z; })},
    {"%clusterid.x",
     special([](At at, uint32_t) { return along_x(at.block_index, at.grid) / at.cluster_size; })},
    {"%cluster_ctarank", special([](At at, uint32_t) { return at.block_index % at.cluster_size; })},
    {"%cluster_nctarank", special([](At at, uint32_t) { return at.cluster_size; })},
    {"%laneid", special([](At, uint32_t lane) { return lane; })},
    {"%lanemask_eq", special([](At, uint32_t lane) { return 1u << lane; })},
    {"%lanemask_lt", special([](At, uint32_t lane) { return (1u << lane) - 1; })},
    {"%lanemask_le", special([](At, uint32_t lane) { return (2u << lane) - 1; })},
    {"%lanemask_ge", special([](At, uint32_t lane) { return ~0u << lane; })},
    {"%lanemask_gt", special([](At, uint32_t lane) { return ~1u << lane; })},
    {"WARP_SZ", special([](At, uint32_t) { return kLanes; })},
};

const Fill kLocalFrame =
    special([](At at, uint32_t lane) { return at.local_memory + (at.first_thread + lane) * at.local_bytes; });

// Floats are written as their bits, after 0f or 0d.
uint64_t number(const std::string& text) {
  const bool is_float = text.size() > 2 && text[0] == '0' && contains("fFdD", text.substr(1, 1));
  return is_float ? std::stoull(text.substr(2), nullptr, 16) : std::stoull(text, nullptr, 0);
}

uint32_t round_up(uint32_t value, uint32_t step) { return (value + step - 1) / step * step; }

// A statement such as ".shared .align 4 .b8 name[128]".
struct Variable {
  std::string name;
  uint32_t element_bytes = 1, bytes = 0, alignment = 0;

  explicit Variable(const std::string& statement) {
    const std::vector<std::string> sides = split(split(statement, "=;")[0], "[]"),
                                   words = split(sides[0], " \t\n");
    name = words.back();
    for (size_t i = 0; i + 1 < words.size(); ++i) {
      // After .ptr, the alignment is that of what the pointer points to.
      if (words[i] == ".align" && !contains(statement, ".ptr")) alignment = std::stoi(words[i + 1]);
      if (words[i].size() > 2 && words[i][0] == '.' && std::isdigit(words[i][2])) {
        element_bytes = std::stoi(words[i].substr(2)) / 8;
      }
    }
    bytes = element_bytes * (sides.size() > 1 && std::isdigit(sides[1][0]) ? std::stoi(sides[1]) : 1);
    alignment = std::max(alignment, element_bytes);
  }
};

void fill(Row* rows, uint64_t value) {
  std::fill_n(rows[0].lanes, kLanes, uint32_t(value));
  std::fill_n(rows[1].lanes, kLanes, uint32_t(value >> 32));
}

}  // namespace

Operand Operands::new_register(bool is_wide) {
  const Operand operand{uint16_t(kernel_.rows), false, is_wide};
  kernel_.rows += 1 + is_wide;
  if (kernel_.rows > UINT16_MAX) throw std::runtime_error("too many registers");
  return operand;
}

Operand Operands::new_constant(uint64_t value) {
  const size_t row = kernel_.constants.size();
  kernel_.constants.resize(row + 2);
  fill(&kernel_.constants[row], value);
  return {uint16_t(row), true, true};
}

void Operands::declare(const std::string& statement) {
  if (!statement.starts_with(".reg")) {
    known_[Variable(statement).name] = variable(statement);
    return;
  }
  const std::vector<std::string> words = split(statement.substr(sizeof ".reg" - 1), " \t,");
  const bool is_wide = words[0].ends_with("64");
  for (size_t i = 1; i < words.size(); ++i) {
    if (contains(words[i], "<")) {
      is_family_wide_[split(words[i], "<")[0]] = is_wide;
    } else {
      known_[words[i]] = new_register(is_wide);
    }
  }
}

// Makes room for a variable, and returns its address.
Operand Operands::variable(const std::string& statement) {
  const Variable variable(statement);
  if (statement.starts_with(".param")) {
    const Span last = kernel_.parameters.empty() ? Span{0, 0} : kernel_.parameters.back();
    const uint32_t offset = round_up(last.offset + last.bytes, variable.alignment);
    if (offset + variable.bytes > kMostParameterBytes)
      throw std::runtime_error("too many bytes of parameters");
    kernel_.parameters.push_back({offset, variable.bytes});
    return new_constant(uintptr_t(kernel_.parameter_space.data()) + offset);
  }
  if (statement.starts_with(".local")) {
    if (kernel_.local_bytes) throw std::runtime_error("a second local frame");
    kernel_.local_bytes = round_up(variable.bytes, variable.alignment);
    const Operand frame = new_register(true);
    kernel_.special_registers.push_back({frame.row, kLocalFrame});
    return frame;
  }
  if (contains(statement, ".extern .shared")) return dynamic_shared_.emplace_back(new_constant(0));
  if (contains(statement, ".shared ")) {
    const uint32_t offset = round_up(kernel_.static_shared, variable.alignment);
    kernel_.static_shared = offset + variable.bytes;
    return new_constant(kSharedOrigin + offset);
  }
  Kernel::Table& table = kernel_.tables.emplace_back();
  table = {std::vector<Row>(variable.bytes / sizeof(Row) + 1), variable.bytes};
  char* next = reinterpret_cast<char*>(table.storage.data());
  for (const std::string& value : split(statement.substr(statement.find_first_of("=;")), "={}, ;")) {
    const uint64_t bits = number(value);
    memcpy(next, &bits, variable.element_bytes);
    next += variable.element_bytes;
  }
  return new_constant(uintptr_t(table.storage.data()));
}

Operand Operands::operator[](const std::string& name) {
  if (name == "_") return {kDiscardRow};
  if (const auto found = known_.find(name); found != known_.end()) return found->second;
  if (std::isdigit(name[0]) || name[0] == '-') return known_[name] = new_constant(number(name));
  if (const auto found = kSpecialRegisters.find(name); found != kSpecialRegisters.end()) {
    const Operand operand = new_register(true);
    kernel_.special_registers.push_back({operand.row, found->second});
    return known_[name] = operand;
  }
  const auto family = is_family_wide_.find(name.substr(0, name.find_last_not_of("0123456789") + 1));
  if (family != is_family_wide_.end()) return known_[name] = new_register(family->second);
  const auto declared = module_.variables.find(name);
  if (declared == module_.variables.end()) throw std::runtime_error("unknown operand " + name);
  return known_[name] = variable(declared->second);
}

void Operands::finish() {
  if (!dynamic_shared_.empty()) kernel_.static_shared = round_up(kernel_.static_shared, 16);
  for (Operand address : dynamic_shared_) {
    fill(&kernel_.constants[address.row], kSharedOrigin + kernel_.static_shared);
  }
}

}  // namespace emulator
