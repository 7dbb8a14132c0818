// PTX files, split into kernels that are decoded when they are first launched.
#pragma once

#include <map>
#include <memory>

#include "program.h"

namespace emulator {

// What the kernels of one PTX file share.
struct Module {
  std::map<std::string, std::string> files;      // by their number in .loc directives
  std::map<std::string, std::string> variables;  // each one's declaration, by name
};

// `text` runs from the kernel's name to its closing brace.
Kernel decode(const Module& module, const std::string& text);

// The kernels of one architecture, by demangled name: the mangled name of an anonymous namespace changes from
// one run of nvcc to the next.
class Library {
 public:
  void load(const std::string& ptx);
  Kernel& kernel(const std::string& name);
  std::vector<std::string> names() const;

 private:
  struct Entry {
    std::shared_ptr<const Module> module;
    std::string text;
    std::unique_ptr<Kernel> decoded;
  };

  std::map<std::string, Entry> entries_;
};

Library& library(int architecture);

std::string demangled(const std::string& symbol);

}  // namespace emulator
