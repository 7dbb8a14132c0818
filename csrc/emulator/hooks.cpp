// The kernels are compiled with -fsanitize=thread, which makes the compiler announce every load and store.
// These functions take the place of ThreadSanitizer's runtime, and the rest are for tests/emulator.py.
#include "emulator/accesses.h"
#include "emulator/machine.h"

using namespace flemme::emulator;

extern "C" {

// The host compiler merges neighbouring accesses, so wide ones are held to a word's alignment only.
#define FLEMME_HOOKS(prefix, bytes)                              \
  void __tsan_##prefix##read##bytes(void* at) {                  \
    before_access(at, bytes, bytes < 4 ? 1 : 4, Access::kRead);  \
  }                                                              \
  void __tsan_##prefix##write##bytes(void* at) {                 \
    before_access(at, bytes, bytes < 4 ? 1 : 4, Access::kWrite); \
  }
FLEMME_HOOKS(, 1)
FLEMME_HOOKS(, 2)
FLEMME_HOOKS(, 4)
FLEMME_HOOKS(, 8)
FLEMME_HOOKS(, 16)
FLEMME_HOOKS(unaligned_, 2)
FLEMME_HOOKS(unaligned_, 4)
FLEMME_HOOKS(unaligned_, 8)
FLEMME_HOOKS(unaligned_, 16)
#undef FLEMME_HOOKS

void __tsan_read_range(void* at, size_t bytes) { before_access(at, bytes, 1, Access::kRead); }
void __tsan_write_range(void* at, size_t bytes) { before_access(at, bytes, 1, Access::kWrite); }

void* __tsan_memcpy(void* to, void* from, size_t bytes) {
  __tsan_read_range(from, bytes);
  __tsan_write_range(to, bytes);
  return __builtin_memmove(to, from, bytes);
}

void* __tsan_memmove(void* to, void* from, size_t bytes) { return __tsan_memcpy(to, from, bytes); }

void* __tsan_memset(void* to, int byte, size_t bytes) {
  __tsan_write_range(to, bytes);
  return __builtin_memset(to, byte, bytes);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}

#pragma GCC visibility push(default)
Settings* emulator_settings() { return &settings; }
Counters* emulator_counters() { return &counters; }
void emulator_declare(const void* address, size_t bytes, bool is_written) {
  memory.declare(address, bytes, is_written);
}
void emulator_forget_all() { memory.forget_all(); }
#pragma GCC visibility pop
}
