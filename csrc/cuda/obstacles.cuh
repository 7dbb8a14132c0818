// Finds out whether this build's kernels suit the machine's driver and card.
#pragma once

#include <string>

namespace flemme::cuda {

// Why the kernels do not load on the current device, and what to do about it. Empty if they do.
std::string find_obstacle();

}  // namespace flemme::cuda
