#pragma once

#include <utility>

#include "emulator/memory.h"

namespace flemme::emulator {

extern Memory memory;

// Does nothing outside a kernel.
void before_access(const void* address, size_t bytes, size_t alignment, Access access);

}  // namespace flemme::emulator
