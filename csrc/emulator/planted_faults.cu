// Kernels with known faults, which show that the emulator can fail.
#include <string>

#include "cuda/launch.cuh"

namespace flemme::cuda {
namespace {

constexpr int kThreads = 64;

// Reverses kThreads numbers through shared memory.
__global__ void reverse(int* numbers, char fault) {
  auto& staged = shared<int[kThreads]>();
  const int own = thread_in_block();
  if (fault != 'u' || own) staged[own + (fault == 's')] = numbers[own];
  if (fault == 'd' && own == 0) __syncwarp();
  if (fault == 'w') __syncwarp();
  if (fault != 'b' && fault != 'w') __syncthreads();
  numbers[own + (fault == 'g')] = staged[kThreads - 1 - own];
}

}  // namespace

// b: no barrier. w: only a warp's barrier. d: a barrier that one lane never reaches. s, g: a write past the
// end of shared or global memory. u: a read of what nobody wrote. 2: two blocks on the same numbers.
// l: too much shared memory. Returns the emulator's report, which is empty for any other letter.
extern "C" __attribute__((visibility("default"))) const char* emulator_run_planted(int* numbers, char fault) {
  static std::string report;
  report.clear();
  try {
    launch(reverse, {fault == '2' ? 2 : 1, kThreads, fault == 'l' ? 1 << 20 : sizeof(int[kThreads])}, {},
           numbers, fault);
  } catch (const std::runtime_error& error) {
    report = error.what();
  }
  return report.c_str();
}

}  // namespace flemme::cuda
