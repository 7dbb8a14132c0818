// Checks every access that a kernel makes: in bounds, aligned, written before it is read, and free of races.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace flemme::emulator {

enum class Access { kRead, kWrite, kAtomic };

// When the current thread last synchronised with others. The clock ticks at each of these events.
struct Moment {
  uint32_t now, launch_start, block_start, block_barrier, warp_barrier;
  int thread;
};

class Memory {
 public:
  // Memory that kernels may touch. A buffer inside a known one is a view of it.
  void declare(const void* address, size_t bytes, bool is_written) {
    if (!bytes || find(uintptr_t(address), bytes)) return;
    auto* const words = static_cast<Word*>(calloc(bytes / kWordBytes + 1, sizeof(Word)));
    regions_.push_back({uintptr_t(address), bytes, is_written, {words, free}});
  }

  void forget(const void* address) {
    const auto is_it = [&](const Region& region) { return region.begin == uintptr_t(address); };
    regions_.erase(std::remove_if(regions_.begin(), regions_.end(), is_it), regions_.end());
  }

  void forget_all() { regions_.clear(); }

  // Returns what is wrong with the access, or null.
  const char* check(const void* address, size_t bytes, Access access, const Moment& moment) {
    const Region* const region = find(uintptr_t(address), bytes);
    if (!region) return "out of bounds";
    const size_t offset = uintptr_t(address) - region->begin;
    for (size_t w = offset / kWordBytes; w <= (offset + bytes - 1) / kWordBytes; ++w) {
      Word& word = region->words.get()[w];
      // A whole struct is read with its padding, so only its first word must have been written.
      const bool needs_value = access != Access::kWrite && (bytes <= 8 || w == offset / kWordBytes);
      if (needs_value && !region->is_written && !word.write.time && !word.atomic.time) return "uninitialised";
      const bool races = !word.write.precedes(moment) ||
                         (access != Access::kRead && !word.read.precedes(moment)) ||
                         (access != Access::kAtomic && !word.atomic.precedes(moment));
      if (races) return "a race: no barrier separates it from another thread's access";
      (access == Access::kRead ? word.read : access == Access::kWrite ? word.write : word.atomic).add(moment);
    }
    return nullptr;
  }

 private:
  static constexpr size_t kWordBytes = 4;

  // The accesses of one kind since they were last all ordered: when the latest was, and who made them.
  struct Record {
    enum Spread : uint16_t { kOneThread, kOneWarp, kOneBlock, kManyBlocks };

    uint32_t time;
    uint16_t thread;
    Spread spread;

    bool precedes(const Moment& moment) const {
      if (time < moment.launch_start) return true;
      if (time < moment.block_start || spread == kManyBlocks) return false;
      if (time < moment.block_barrier) return true;
      if (spread == kOneBlock || thread / 32 != moment.thread / 32) return false;
      return time < moment.warp_barrier || (spread == kOneThread && thread == moment.thread);
    }

    void add(const Moment& moment) {
      const Spread wider = time < moment.block_start           ? kManyBlocks
                           : thread / 32 != moment.thread / 32 ? kOneBlock
                                                               : kOneWarp;
      *this = {moment.now, uint16_t(moment.thread), precedes(moment) ? kOneThread : std::max(spread, wider)};
    }
  };

  struct Word {
    Record read, write, atomic;
  };

  struct Region {
    uintptr_t begin;
    size_t bytes;
    bool is_written;
    std::unique_ptr<Word, void (*)(void*)> words;
  };

  const Region* find(uintptr_t address, size_t bytes) const {
    for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
      if (address >= region->begin && address + bytes <= region->begin + region->bytes) return &*region;
    }
    return nullptr;
  }

  std::vector<Region> regions_;
};

}  // namespace flemme::emulator
