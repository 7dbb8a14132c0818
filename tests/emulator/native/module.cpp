#include "module.h"

#include <cxxabi.h>

#include <algorithm>
#include <sstream>

#include "text.h"

namespace emulator {

void Library::load(const std::string& ptx) {
  const auto module = std::make_shared<Module>();
  std::istringstream lines(ptx);
  std::string* kernel_text = nullptr;
  int depth = 0;  // of braces
  for (std::string line; std::getline(lines, line);) {
    line.resize(std::min(line.size(), line.find("//")));
    if (kernel_text) {
      *kernel_text += line + "\n";
      depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
      if (!depth && contains(line, "}")) kernel_text = nullptr;
    } else if (const size_t at = line.find(".entry "); at != line.npos) {
      const std::string text = line.substr(at + sizeof ".entry"), name = demangled(split(text, "(")[0]);
      kernel_text = &(entries_[name] = {module, text + "\n", nullptr}).text;
    } else if (line.starts_with("\t.file")) {
      module->files[split(line, " \t")[1]] = split(line, "\"")[1];
    } else if (line.starts_with(".") &&
               (contains(line, ".shared ") || contains(line, ".global ") || contains(line, ".const "))) {
      module->variables[split(split(line, "[=;")[0], " \t").back()] = line;
    }
  }
}

Kernel& Library::kernel(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw std::runtime_error("the PTX has no kernel " + name);
  Entry& entry = found->second;
  if (!entry.decoded) entry.decoded = std::make_unique<Kernel>(decode(*entry.module, entry.text));
  return *entry.decoded;
}

std::vector<std::string> Library::names() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

Library& library(int architecture) {
  static std::map<int, Library> libraries;
  return libraries[architecture];
}

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), free);
  return name ? name.get() : symbol;
}

}  // namespace emulator
