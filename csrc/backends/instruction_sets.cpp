// Finds the builds of cpu.cpp that this processor can run.
#include "backends/table.h"

namespace flemme {

namespace avx512 {
extern const Backend backend;
}
namespace avx2 {
extern const Backend backend;
}
namespace baseline {
extern const Backend backend;
}

std::vector<const Backend*> cpu_backends() {
  std::vector<const Backend*> supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      supported.push_back(&avx512::backend);
    }
    supported.push_back(&avx2::backend);
  }
#endif
  supported.push_back(&baseline::backend);
  return supported;
}

}  // namespace flemme
