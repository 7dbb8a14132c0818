// Cooperative threads on stacks of their own.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <new>

namespace flemme::emulator {

// ucontext only starts the fibre: its switches make a system call, which _setjmp and _longjmp do not.
class Fibre {
 public:
  Fibre() {
    void* const mapping =
        mmap(nullptr, kGuard + kStack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    mprotect(mapping, kGuard, PROT_NONE);
    stack_ = static_cast<char*>(mapping) + kGuard;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_;
    // Stacks that ended on the same page offset would all compete for a few cache sets.
    context.uc_stack.ss_size = kStack - made_++ % 61 * 64;
    makecontext(&context, enter, 0);
    entering_ = this;
    if (!_setjmp(host_)) setcontext(&context);
  }

  bool owns(const void* address) const { return uintptr_t(address) - uintptr_t(stack_) < kStack; }

  // Drops whatever the fibre was doing. `body` must end by switching away.
  void restart(void (*body)()) { body_ = body, is_started_ = false; }

  // From the host; returns when some fibre calls leave().
  void run() {
    if (!_setjmp(host_)) jump();
  }

  // From this fibre; returns when it is next switched to.
  void switch_to(Fibre& next) {
    if (!_setjmp(paused_)) next.jump();
  }

  [[noreturn]] static void leave() { _longjmp(host_, 1); }

 private:
  static constexpr size_t kGuard = 64 << 10, kStack = 128 << 10;

  [[noreturn]] __attribute__((noinline)) void jump() { _longjmp(is_started_ ? paused_ : start_, 1); }

  static void enter() {
    Fibre* volatile const self = entering_;
    if (!_setjmp(self->start_)) leave();
    self->is_started_ = true;
    self->body_();
  }

  static inline jmp_buf host_;
  static inline Fibre* entering_;
  static inline int made_ = 0;

  char* stack_;
  void (*body_)() = nullptr;
  bool is_started_ = false;
  jmp_buf start_, paused_;
};

}  // namespace flemme::emulator
