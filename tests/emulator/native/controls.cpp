// The Python module that sets up the machine and reads what it did. It shares a library with the back end.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "machine.h"
#include "module.h"
#include "runtime.h"

namespace emulator {
namespace {

namespace py = pybind11;

void configure(uint32_t seed, int architecture, int shared_limit, int multiprocessors, int error,
               bool checks) {
  if (size_t(shared_limit) > Memory::kMostSharedBytes) throw py::value_error("too much shared memory");
  machine().settings = {seed, architecture, shared_limit, multiprocessors, error, checks};
  machine().random.seed(seed);
  reset_runtime();
}

py::tuple to_tuple(const BlockTime& time) {
  return py::make_tuple(time.lower, time.latency, time.issue, time.memory_issue);
}

py::list take_launches() {
  py::list launches;
  for (const LaunchRecord& launch : std::exchange(machine().launches, {})) {
    py::list barriers;
    for (const BarrierTime& barrier : launch.barriers) {
      barriers.append(py::make_tuple(barrier.line, barrier.visits, to_tuple(barrier.time)));
    }
    const py::bytes blocks(reinterpret_cast<const char*>(launch.blocks.data()),
                           launch.blocks.size() * sizeof(BlockTime));
    launches.append(py::make_tuple(demangled(launch.symbol), launch.threads, launch.shared,
                                   launch.instructions, blocks, barriers));
  }
  return launches;
}

// Each argument is a pointer. They are laid out as a struct of them would be.
int launch(const std::string& name, uint32_t blocks, uint32_t threads, int cluster_size, size_t shared,
           std::vector<int64_t> values) {
  std::vector<void*> arguments;
  for (int64_t& value : values) arguments.push_back(&value);
  if (library(machine().settings.architecture).kernel(name).parameters.size() > values.size()) {
    throw py::value_error("too few arguments");
  }
  return launch_by_name(name, {blocks}, {threads}, cluster_size, shared, arguments.data());
}

}  // namespace

PYBIND11_MODULE(_controls, module) {
  using namespace py::literals;
  module.def("configure", configure, "seed"_a, "architecture"_a, "shared_limit"_a, "multiprocessors"_a,
             "error"_a, "checks"_a);
  module.def("load", [](int architecture, const std::string& ptx) { library(architecture).load(ptx); });
  module.def("kernels", [](int architecture) { return library(architecture).names(); });
  module.def("declare", [](uintptr_t address, size_t bytes, bool is_written) {
    machine().memory.declare(address, bytes, is_written);
  });
  module.def("forget_memory", [] { machine().forget_memory(); });
  module.def("launch", launch);
  module.def("take_launches", take_launches);
  module.def("demangled", demangled);
}

}  // namespace emulator
