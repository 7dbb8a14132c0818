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

// coordinates, lengths, selection, clouds, capacity
using SideTuple = std::tuple<uintptr_t, uintptr_t, uintptr_t, int64_t, int>;
// x, y, batch, dims, is_double
using PairsTuple = std::tuple<SideTuple, SideTuple, int64_t, int, bool>;
// threads, stream, a function from a size in bytes to an address
using ResourcesTuple = std::tuple<int, uintptr_t, py::object>;
using TwoAddresses = std::pair<uintptr_t, uintptr_t>;

Side to_side(const SideTuple& tuple) {
  const auto [coordinates, lengths, selection, clouds, capacity] = tuple;
  return {Address{coordinates}, Address{lengths}, Address{selection}, clouds, capacity};
}

Pairs to_pairs(const PairsTuple& tuple) {
  const auto& [x, y, batch, dims, is_double] = tuple;
  return {{to_side(x), to_side(y)}, batch, dims, is_double};
}

template <typename T>
Both<T*> to_both(TwoAddresses addresses) {
  return {Address{addresses.first}, Address{addresses.second}};
}

template <typename Job>
void run(void (*operation)(const Job&, const Resources&), const Job& job, const ResourcesTuple& given) {
  const auto check_interrupt = [] {
    py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  const auto workspace = [&](size_t bytes) -> void* {
    py::gil_scoped_acquire locked;
    return Address{std::get<2>(given)(bytes).cast<uintptr_t>()};
  };
  py::gil_scoped_release unlocked;
  operation(job, {std::get<0>(given), check_interrupt, Address{std::get<1>(given)}, workspace});
}

void nearest(const Backend& backend, const PairsTuple& pairs, const ResourcesTuple& resources, bool manhattan,
             TwoAddresses index) {
  run(backend.nearest, {to_pairs(pairs), manhattan, to_both<int64_t>(index)}, resources);
}

void auction(const Backend& backend, const PairsTuple& pairs, const ResourcesTuple& resources,
             std::tuple<bool, double, double, double, double> options, std::array<uintptr_t, 6> outputs) {
  const auto [squared, rtol, floor, eps, bids_per_point] = options;
  const auto [index, lower_bound, verdict, source, target, mass] = outputs;
  const SparsePlan plan{Address{source}, Address{target}, Address{mass}};
  run(backend.auction,
      {to_pairs(pairs),
       {squared, rtol, floor, eps, bids_per_point},
       Address{index},
       Address{lower_bound},
       Address{verdict},
       plan},
      resources);
}

void mean_cost(const Backend& backend, const PairsTuple& pairs, const ResourcesTuple& resources, int cost,
               TwoAddresses index, uintptr_t value, TwoAddresses terms) {
  run(backend.mean_cost,
      {{to_pairs(pairs), Cost(cost), to_both<const int64_t>(index)}, Address{value}, to_both<void>(terms)},
      resources);
}

void mean_cost_gradient(const Backend& backend, const PairsTuple& pairs, const ResourcesTuple& resources,
                        int cost, TwoAddresses index, uintptr_t upstream, TwoAddresses gradient) {
  const Partners partners{to_pairs(pairs), Cost(cost), to_both<const int64_t>(index)};
  run(backend.mean_cost_gradient, {partners, Address{upstream}, to_both<void>(gradient)}, resources);
}

}  // namespace

PYBIND11_MODULE(FLEMME_MODULE, module) {
  py::class_<Backend>(module, "Backend", py::module_local())
      .def_readonly("name", &Backend::name)
      .def_readonly("splits_mass", &Backend::splits_mass)
      .def("find_obstacle", [](const Backend& backend) { return backend.find_obstacle(); })
      .def("nearest", nearest)
      .def("auction", auction)
      .def("mean_cost", mean_cost)
      .def("mean_cost_gradient", mean_cost_gradient);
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
