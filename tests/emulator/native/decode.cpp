// Reads the statements of one kernel.
#include <utility>

#include <algorithm>

#include "instructions.h"
#include "operands.h"
#include "text.h"

namespace emulator {
namespace {

constexpr char kBlanks[] = " \t\n";
// How many of the calls that led to an instruction are named in its source line.
constexpr size_t kCallsShown = 5;

class Decoder {
 public:
  explicit Decoder(const Module& module) : module_(module), operands_(module, kernel_) {}

  Kernel decode(const std::string& text) {
    const size_t open = text.find('('), close = text.find(')'), body = text.find('{');
    kernel_.symbol = text.substr(0, open);
    for (const std::string& parameter : split(text.substr(open + 1, close - open - 1), ",\n\t")) {
      operands_.declare(parameter);
    }
    read_thread_limit(split(text.substr(close + 1, body - close - 1), " ,\t\n"));
    // Between statements, braces only open and close scopes.
    for (size_t at = body; (at = text.find_first_not_of(" \t\n{}", at)) != text.npos;) {
      const size_t word_end = text.find_first_of(kBlanks, at);
      const bool is_label = text[word_end - 1] == ':', is_location = !text.compare(at, word_end - at, ".loc");
      const size_t end = is_label ? word_end - 1 : text.find(is_location ? '\n' : ';', at);
      const std::string statement = text.substr(at, end - at);
      if (is_label) {
        labels_[last_label_ = statement] = kernel_.code.size();
      } else {
        read_statement(statement);
      }
      at = end + 1;
    }
    read_instruction("ret");
    finish();
    return std::move(kernel_);
  }

  const std::string& source_line() const { return source_line_; }

 private:
  void read_thread_limit(const std::vector<std::string>& words) {
    auto word = std::find(words.begin(), words.end(), ".maxntid");
    if (word == words.end()) return;
    for (kernel_.most_threads = 1; ++word != words.end() && std::isdigit((*word)[0]);) {
      kernel_.most_threads *= std::stoi(*word);
    }
  }

  void read_statement(const std::string& statement) {
    if (statement[0] != '.') return read_instruction(statement);
    std::vector<std::string> words = split(statement, " ,\t\n");
    if (words[0] == ".loc") {
      read_location(words);
    } else if (words[0] == ".branchtargets") {
      branch_tables_[last_label_].assign(words.begin() + 1, words.end());
    } else if (words[0].starts_with(".reg") || words[0] == ".shared" || words[0] == ".local") {
      operands_.declare(statement);
    } else if (words[0] == ".param") {
      throw std::runtime_error("unknown instruction call: the emulator needs every function inlined");
    } else if (words[0] != ".pragma") {
      throw std::runtime_error("unknown directive " + words[0]);
    }
  }

  // The words are ".loc file line column", and perhaps "function_name label inlined_at file line column".
  void read_location(const std::vector<std::string>& words) {
    const auto place = [&](size_t i) { return words[i] + " " + words[i + 1] + " " + words[i + 2]; };
    std::vector<std::string> calls;
    if (words.size() > 4) calls = calls_at_[place(words.size() - 3)];
    const std::string& path = module_.files.at(words[1]);
    if (!contains(path, "/include/")) calls.insert(calls.begin(), split(path, "/").back() + ":" + words[2]);
    calls.resize(std::min(calls.size(), kCallsShown));
    calls_at_[place(1)] = calls;
    source_line_.clear();
    for (const std::string& call : calls) source_line_ += (source_line_.empty() ? "" : " < ") + call;
  }

  void read_instruction(const std::string& statement) {
    std::vector<std::string> words = split(statement, " \t\n,{}|[]");
    Instruction instruction;
    if (words[0][0] == '@') {
      instruction.is_guarded = true;
      instruction.is_guard_negated = words[0][1] == '!';
      instruction.guard = operands_[words[0].substr(1 + instruction.is_guard_negated)];
      words.erase(words.begin());
    }
    std::string opcode = words[0];
    words.erase(words.begin());
    if (opcode.starts_with("mov") && contains(statement, "{")) {
      if (words.size() != 3) throw std::runtime_error("unknown instruction " + statement);
      opcode.replace(0, 3, statement.find('{') < statement.find(',') ? "unpack" : "pack");
    }
    if (opcode.starts_with("shfl") && !contains(statement, "|")) words.insert(words.begin() + 1, "_");
    // The two halves of a cluster's barrier are run as one, so nothing may come between them.
    instruction.is_cluster_barrier = opcode == "barrier.cluster.wait";
    if (instruction.is_cluster_barrier != std::exchange(has_arrived_, opcode == "barrier.cluster.arrive")) {
      throw std::runtime_error("unknown instruction " + statement +
                               ": a cluster must wait as soon as it arrives");
    }
    if (has_arrived_) return;
    look_up(opcode, instruction);

    const bool has_stray_result = contains(statement, "|") && instruction.result_count < 2;
    // A barrier for only some of a block's threads has one more operand, their number.
    const bool is_partial_barrier =
        instruction.flow == Flow::kBarrier && words.size() > (instruction.result_count ? 3 : 1);
    const bool has_stray_offset = contains(statement, "+") && !contains(statement, "[");
    if (has_stray_result || has_stray_offset || is_partial_barrier ||
        words.size() > Instruction::kMostOperands) {
      throw std::runtime_error("unknown instruction " + statement);
    }
    std::string target;
    if (instruction.flow == Flow::kBranch || instruction.flow == Flow::kIndexedBranch) {
      target = words.back();
      words.pop_back();
    } else if (instruction.flow == Flow::kBarrier) {
      instruction.immediate = kernel_.barrier_lines.size();
      kernel_.barrier_lines.push_back(source_line_);
    }
    for (const std::string& word : words) add_operand(instruction, word);
    if (!target.empty()) targets_[kernel_.code.size()] = target;
    append(instruction);
  }

  void add_operand(Instruction& instruction, const std::string& word) {
    const size_t plus = word.find('+');
    if (plus != word.npos) instruction.immediate = std::stoi(word.substr(plus + 1), nullptr, 0);
    instruction.operands[instruction.operand_count++] =
        word[0] == '!' ? negation_of(word.substr(1)) : operands_[word.substr(0, plus)];
  }

  // A negated predicate becomes an instruction of its own, which the model takes to be free.
  Operand negation_of(const std::string& predicate) {
    Instruction negation;
    look_up("not.pred", negation);
    negation.operands[0] = operands_.new_register(false);
    negation.operands[1] = operands_[predicate];
    negation.operand_count = 2;
    append(negation);
    return negation.operands[0];
  }

  void append(const Instruction& instruction) {
    kernel_.code.push_back(instruction);
    kernel_.source_lines.push_back(source_line_);
  }

  void finish() {
    for (const auto& [at, label] : targets_) {
      Instruction& branch = kernel_.code[at];
      branch.immediate = branch.flow == Flow::kBranch ? labels_.at(label) : kernel_.branch_tables.size();
      if (branch.flow == Flow::kBranch) continue;
      std::vector<int>& table = kernel_.branch_tables.emplace_back();
      for (const std::string& target : branch_tables_.at(label)) table.push_back(labels_.at(target));
    }
    operands_.finish();
    share_rows(kernel_);
    for (Instruction& instruction : kernel_.code) {
      const auto await = [&](Operand operand) {
        instruction.awaited[instruction.awaited_count++] = operand.row;
      };
      if (instruction.is_guarded) await(instruction.guard);
      for (int i = instruction.result_count; i < instruction.operand_count; ++i) {
        if (!instruction.operands[i].is_constant) await(instruction.operands[i]);
      }
    }
  }

  const Module& module_;
  Kernel kernel_;
  Operands operands_;
  std::map<std::string, int> labels_;
  std::string last_label_;
  std::map<std::string, std::vector<std::string>> branch_tables_;  // the labels in each, by its own
  std::map<int, std::string> targets_;                             // of each branch
  std::map<std::string, std::vector<std::string>> calls_at_;       // innermost first
  std::string source_line_;
  bool has_arrived_ = false;  // at a cluster's barrier
};

}  // namespace

Kernel decode(const Module& module, const std::string& text) {
  Decoder decoder(module);
  try {
    return decoder.decode(text);
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string(error.what()) + " (" + decoder.source_line() + " of " +
                             demangled(split(text, "(")[0]) + ")");
  }
}

}  // namespace emulator
