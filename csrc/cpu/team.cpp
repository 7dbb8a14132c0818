#include "cpu/team.h"

#include <pthread.h>

#include <exception>

namespace flemme {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Waking a thread costs a few microseconds, so each must have at least this much work.
constexpr double kNanosecondsPerThread = 10'000;

struct Stopped {};

// A forked child inherits OpenMP's pool without its threads.
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

Workers::Workers(const Resources& resources)
    : resources_(resources), caller_(std::this_thread::get_id()), last_check_(Clock::now()) {}

Team Workers::team(double nanoseconds) {
  return {*this,
          forked ? 1 : int(clamped<double>(nanoseconds / kNanosecondsPerThread, 1, resources_.threads))};
}

void Team::checkpoint() const {
  if (workers_->stopped_.load(std::memory_order_relaxed)) throw Stopped{};
  if (std::this_thread::get_id() != workers_->caller_) return;
  const auto now = Clock::now();
  if (now - workers_->last_check_ < 100ms) return;
  workers_->last_check_ = now;
  workers_->resources_.check_interrupt();
}

void Team::for_each(int64_t count, const std::function<void(int64_t)>& task) const {
  if (size_ == 1 || count <= 1) {
    for (int64_t i = 0; i < count; ++i) {
      checkpoint();
      task(i);
    }
    return;
  }
  std::atomic<int64_t> next{0}, finished{0};
  std::exception_ptr failure;
  // The whole pool takes part: OpenMP ends and restarts threads whenever a region's size changes.
#ifdef _OPENMP
#pragma omp parallel num_threads(workers_->resources_.threads)
#endif
  try {
    for (int64_t i; (i = next++) < count; ++finished) {
      checkpoint();
      task(i);
    }
    // Only the calling thread can notice Ctrl-C, so it keeps checking while the others finish.
    for (const auto idle_since = Clock::now();
         std::this_thread::get_id() == workers_->caller_ && finished < count;) {
      checkpoint();
      Clock::now() - idle_since < 2ms ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
    }
  } catch (...) {
    if (!workers_->stopped_.exchange(true)) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace flemme
