#pragma once

#include "program.h"

namespace emulator {

// What cudaLaunchKernel does once it knows the kernel's name. Returns a cudaError_t.
int launch_by_name(const std::string& name, Extent grid, Extent block, int cluster_size,
                   size_t dynamic_shared, void** arguments);

// Forgets what cudaFuncSetAttribute allowed, as for a new card.
void reset_runtime();

}  // namespace emulator
