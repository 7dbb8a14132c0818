// The Python module. It takes addresses and sizes, not tensors, so one build serves every torch release.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "backends/table.h"
#ifndef FLEMME_WITH_CUDA
#include "why_no_cuda.h"  // written by CMake
#endif

namespace flemme {
namespace {

namespace py = pybind11;

// An address from Python, where 0 is null.
struct Address {
  uintptr_t value;

  template <typename T>
  operator T*() const {
    return reinterpret_cast<T*>(value);
  }
};

// Reads a `Call` of flemme_pc/ops/native.py, in which every array and option goes by its name.
class Call {
 public:
  explicit Call(py::handle call)
      : call_(call), addresses_(call.attr("addresses")), shapes_(call.attr("shapes")) {}

  // Null for an array that was not given.
  Address array(const char* name) const {
    PyObject* const address = PyDict_GetItemString(addresses_.ptr(), name);
    return {address ? py::cast<uintptr_t>(address) : 0};
  }

  int64_t size(const char* name, int axis) const { return py::tuple(shapes_[name])[axis].cast<int64_t>(); }

  template <typename T>
  T option(const char* name) const {
    return call_.attr("options").attr(name).cast<T>();
  }

  // A struct of options whose contract lists its fields with `name_fields`.
  template <typename Options>
  Options options() const {
    Options options{};
    name_fields(options,
                [&](const char* name, auto& field) { field = option<std::decay_t<decltype(field)>>(name); });
    return options;
  }

  Side side(const char* points, const char* lengths, const char* selection) const {
    return {array(points), array(lengths), array(selection), size(points, 0), int(size(points, 1))};
  }

  Pairs pairs() const {
    const Side x = side("x", "x_lengths", "x_selection"), y = side("y", "y_lengths", "y_selection");
    const int64_t batch = x.selection ? size("x_selection", 0) : x.clouds;
    return {{x, y}, batch, int(size("x", 2)), call_.attr("is_double").cast<bool>()};
  }

  template <typename Job>
  void run(void (*operation)(const Job&, const Resources&), const Job& job) const {
    const auto check_interrupt = [] {
      py::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    };
    const auto workspace = [this](size_t bytes) -> void* {
      py::gil_scoped_acquire locked;
      return Address{call_.attr("workspace")(bytes).cast<uintptr_t>()};
    };
    const Resources resources{call_.attr("threads").cast<int>(), check_interrupt,
                              Address{call_.attr("stream").cast<uintptr_t>()}, workspace};
    py::gil_scoped_release unlocked;
    operation(job, resources);
  }

 private:
  py::handle call_;
  py::dict addresses_, shapes_;
};

void nearest(const Backend& backend, const Call& call) {
  call.run(backend.nearest,
           {call.pairs(), call.option<bool>("manhattan"), {call.array("to_y"), call.array("to_x")}});
}

void auction(const Backend& backend, const Call& call) {
  const SparsePlan plan{call.array("source"), call.array("target"), call.array("mass")};
  call.run(backend.auction, {call.pairs(), call.options<AuctionOptions>(), call.array("index"),
                             call.array("lower_bound"), call.array("verdict"), plan});
}

Partners partners(const Call& call) {
  return {call.pairs(), Cost(call.option<int>("cost")), {call.array("to_y"), call.array("to_x")}};
}

void mean_cost(const Backend& backend, const Call& call) {
  call.run(backend.mean_cost,
           {partners(call), call.array("value"), {call.array("x_terms"), call.array("y_terms")}});
}

void mean_cost_gradient(const Backend& backend, const Call& call) {
  call.run(backend.mean_cost_gradient,
           {partners(call), call.array("upstream"), {call.array("x_gradient"), call.array("y_gradient")}});
}

template <void (*operation)(const Backend&, const Call&)>
void bound(const Backend& backend, py::handle call) {
  operation(backend, Call(call));
}

// As Python's own IntEnum, which torch.compile can trace and a tensor can be compared with.
template <typename Enum>
void export_enum(py::module_& module, const char* name,
                 std::initializer_list<std::pair<const char*, Enum>> members) {
  py::dict values;
  for (const auto& [member, value] : members) values[member] = int(value);
  module.attr(name) =
      py::module_::import("enum").attr("IntEnum")(name, values, py::arg("module") = module.attr("__name__"));
}

}  // namespace

PYBIND11_MODULE(FLEMME_MODULE, module) {
  py::class_<Backend>(module, "Backend", py::module_local())
      .def_readonly("name", &Backend::name)
      .def_readonly("splits_mass", &Backend::splits_mass)
      .def("find_obstacle", [](const Backend& backend) { return backend.find_obstacle(); })
      .def("nearest", bound<nearest>)
      .def("auction", bound<auction>)
      .def("mean_cost", bound<mean_cost>)
      .def("mean_cost_gradient", bound<mean_cost_gradient>);
  export_enum<Cost>(
      module, "Cost",
      {{"SQUARED", Cost::kSquared}, {"EUCLIDEAN", Cost::kEuclidean}, {"MANHATTAN", Cost::kManhattan}});
  export_enum<Verdict>(module, "Verdict",
                       {{"INVALID", Verdict::kInvalid},
                        {"UNFINISHED", Verdict::kUnfinished},
                        {"CONVERGED", Verdict::kConverged}});
  module.attr("shares_per_point") = kSharesPerPoint;
#ifdef FLEMME_WITH_CPU
  module.attr("cpu_backends") = py::cast(cpu_backends(), py::return_value_policy::reference);
#endif
#ifdef FLEMME_WITH_CUDA
  module.attr("cuda_backend") = py::cast(&cuda_backend(), py::return_value_policy::reference);
  module.attr("why_no_cuda") = "";
#else
  module.attr("cuda_backend") = py::none();
  module.attr("why_no_cuda") = kWhyNoCuda;
#endif
}

}  // namespace flemme
