// Threads and interruption for the CPU back end.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "common/clouds.h"

namespace flemme {

class Workers;

// Some of a call's threads. A team of one avoids OpenMP, whose parallel regions hang after a fork.
class Team {
 public:
  Team(Workers& workers, int size) : workers_(&workers), size_(size) {}

  int size() const { return size_; }
  Team alone() const { return {*workers_, 1}; }

  // Runs task(0) to task(count - 1) in any order, and rethrows the first exception.
  void for_each(int64_t count, const std::function<void(int64_t)>& task) const;

  // Throws if the call was interrupted or another task failed. Long tasks call it every few milliseconds.
  void checkpoint() const;

 private:
  Workers* workers_;
  int size_;
};

// The state of one call, made on the calling thread.
class Workers {
 public:
  explicit Workers(const Resources& resources);

  // A team with as many threads as are worth waking for a job that takes one thread about this long.
  Team team(double nanoseconds);

 private:
  friend class Team;

  const Resources& resources_;
  std::thread::id caller_;
  std::chrono::steady_clock::time_point last_check_;
  std::atomic<bool> stopped_{false};
};

}  // namespace flemme
