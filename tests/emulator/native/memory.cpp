#include "memory.h"

#include <algorithm>
#include <cstring>

#include "warp.h"

namespace emulator {
namespace {

constexpr uint32_t kWordBytes = 4;

void poison(uintptr_t address, size_t bytes) {
  std::fill_n(reinterpret_cast<uint32_t*>(address), bytes / kWordBytes, Memory::kPoison);
}

// A region's history, as some lanes of a warp see it.
struct Observer {
  const Clock& clock;
  uint32_t start;  // what happened before belongs to an earlier launch, or to another block's shared memory
  int warp;
  Mask lanes;

  EMULATOR_INLINE bool comes_after(const Accesses& earlier) const {
    if (earlier.time < start) return true;
    if (earlier.time < clock.cluster_start || earlier.warp == Accesses::kManyClusters) return false;
    if (earlier.time < clock.cluster_barrier) return true;
    if (earlier.time < clock.turn_start || earlier.warp == Accesses::kManyBlocks) return false;
    if (earlier.time < clock.block_barrier) return true;
    if (earlier.warp != warp) return false;
    if (earlier.time < clock.warp_barrier[warp]) return true;
    for (Mask rest = lanes; rest; rest &= rest - 1) {
      const int lane = first_lane(rest);
      for (Mask others = earlier.lanes & ~kLaneBits[lane]; others; others &= others - 1) {
        if (earlier.time >= clock.lanes_met[warp][lane][first_lane(others)]) return false;
      }
    }
    return true;
  }

  EMULATOR_INLINE void join(Accesses& accesses) const {
    if (comes_after(accesses)) {
      accesses = {clock.now, lanes, warp};
      return;
    }
    const bool spans_clusters =
        accesses.time < clock.cluster_start || accesses.warp == Accesses::kManyClusters;
    const bool spans_blocks = accesses.time < clock.turn_start || accesses.warp == Accesses::kManyBlocks;
    const int warps = spans_clusters          ? Accesses::kManyClusters
                      : spans_blocks          ? Accesses::kManyBlocks
                      : accesses.warp == warp ? warp
                                              : Accesses::kManyWarps;
    accesses = {clock.now, accesses.lanes | lanes, warps};
  }

  // Returns what is wrong with the access, or null. A value counts if it was written at `born` or later.
  EMULATOR_INLINE const char* visit(History& history, Access kind, uint32_t born) const {
    if (std::max(history.write.time, history.atomic.time) < born) return "of a value that nothing wrote";
    const bool is_ordered = comes_after(history.write) &&
                            (kind == Access::kRead || comes_after(history.read)) &&
                            (kind == Access::kAtomic || comes_after(history.atomic));
    if (!is_ordered) return "a race: no barrier separates it from another thread's access";
    join(kind == Access::kRead ? history.read : kind == Access::kWrite ? history.write : history.atomic);
    return nullptr;
  }
};

History& history_of_byte(Region& region, History& word, uint32_t offset) {
  if (!word.bytes) {
    region.byte_histories.push_back({word, word, word, word});
    word.bytes = region.byte_histories.size();
  }
  return region.byte_histories[word.bytes - 1][offset % kWordBytes];
}

EMULATOR_INLINE void record_lanes(Region& region, const WarpAccess& access, Observer observer, uint32_t born,
                                  Access kind) {
  // Lanes that read one place cannot race with one another, so one visit does for all.
  const bool is_broadcast = kind == Access::kRead && access.is_uniform;
  const uint32_t bytes = access.bytes;
  History* const histories = region.histories.get();
  for (Mask rest = access.lanes; rest; rest &= ~observer.lanes) {
    const int lane = first_lane(rest);
    const uint32_t first = access.offsets[lane];
    observer.lanes = is_broadcast ? rest : kLaneBits[lane];
    // A struct is copied with its padding, so only the first byte of a load must have been written.
    uint32_t written_since = access.needs_value ? born : 0;
    for (uint32_t offset = first; offset < first + bytes; written_since = 0) {
      History& word = histories[offset / kWordBytes];
      const bool is_whole = !word.bytes && offset % kWordBytes == 0 && offset + kWordBytes <= first + bytes;
      History& history = is_whole ? word : history_of_byte(region, word, offset);
      if (const char* problem = observer.visit(history, kind, written_since)) {
        refuse(kind, bytes, &region, region.begin + first, lane, problem);
      }
      offset += is_whole ? kWordBytes : 1;
    }
  }
}

}  // namespace

void Clock::synchronise_lanes(int warp, Mask lanes, Mask live) {
  ++now;
  if (lanes == live) {
    warp_barrier[warp] = now;
    return;
  }
  for_each_lane(lanes, [&](int a) { for_each_lane(lanes, [&](int b) { lanes_met[warp][a][b] = now; }); });
}

void record(Region& region, const WarpAccess& access, const Clock& clock) {
  const bool is_shared = region.space == Space::kShared;
  if (!region.histories) {
    const size_t words = (is_shared ? Memory::kMostSharedBytes : region.bytes) / kWordBytes + 1;
    region.histories.reset(static_cast<History*>(calloc(words, sizeof(History))));
  }
  const uint32_t born = is_shared ? clock.cluster_start : region.starts_written ? 0 : 1;
  const uint32_t start = is_shared ? clock.cluster_start : clock.launch_start;
  if (access.kind != Access::kRead) {
    record_lanes(region, access, {clock, start, access.warp, 0}, born, access.kind);
  } else {
    // Most accesses are reads, so they get a copy of the code that is compiled for them alone.
    record_lanes(region, access, {clock, start, access.warp, 0}, born, Access::kRead);
  }
}

void refuse(Access kind, uint32_t bytes, const Region* region, uintptr_t address, int lane,
            const char* problem) {
  static const char* const kKinds[] = {"a read", "a write", "an atomic update"};
  static const char* const kSpaces[] = {"generic", "global", "shared", "local", "constant"};
  std::string what = std::string(kKinds[int(kind)]) + " of " + std::to_string(bytes) + " bytes ";
  if (region) {
    what += "at " + std::to_string(int64_t(address - region->begin)) + " of " + kSpaces[int(region->space)] +
            " memory ";
  }
  throw Fault{what + "is " + problem, lane};
}

void Memory::declare(uintptr_t address, size_t bytes, bool is_written) {
  if (bytes > UINT32_MAX) throw std::length_error("the emulator takes buffers of under 4 GB");
  if (!bytes) return;
  if (!is_written) poison(address, bytes);
  for (Region& known : global_) {
    if (address < known.begin + known.bytes && known.begin < address + bytes) {
      // Overlapping views of one tensor share a history.
      const uintptr_t end = std::max(known.begin + known.bytes, address + bytes);
      known.begin = std::min(known.begin, address);
      known.bytes = end - known.begin;
      return;
    }
  }
  global_.push_back({address, uint32_t(bytes), Space::kGlobal, is_written, (global_.size() + 1) << 32});
}

void Memory::forget_all() {
  global_.clear();
  shared_ = {};
}

void Memory::start_launch(const Kernel& kernel, uint32_t threads, uint32_t shared_bytes, int cluster_size) {
  for (rank_ = cluster_size; rank_--;) {
    shared().begin = uintptr_t(shared_storage_.data()) + rank_ * kMostSharedBytes;
    shared().bytes = shared_bytes;
    shared().space = Space::kShared;
  }
  enter_block(0);
  local_bytes_of_block_ = threads * kernel.local_bytes;
  of_launch_.clear();
  const Span last = kernel.parameters.empty() ? Span{0, 0} : kernel.parameters.back();
  of_launch_.push_back(
      {uintptr_t(kernel.parameter_space.data()), last.offset + last.bytes, Space::kConstant});
  for (const Kernel::Table& table : kernel.tables) {
    of_launch_.push_back({uintptr_t(table.storage.data()), uint32_t(table.bytes), Space::kConstant});
  }
  if (kernel.local_bytes) {
    local_storage_.resize(cluster_size * local_bytes_of_block_ / sizeof(Row) + 1);
    of_launch_.push_back({local_frames(), cluster_size * local_bytes_of_block_, Space::kLocal});
  }
}

void Memory::poison_shared() { poison(shared().begin, shared().bytes); }

}  // namespace emulator
