// Loads, stores and atomics. Shared addresses count from a window, and all others are the host's own.
#include <cstring>

#include "lanewise.h"
#include "machine.h"

namespace emulator {
namespace {

struct Request {
  Space space;  // that the instruction names
  Access kind;
  Operand address;
  uint32_t bytes;
};

// The lanes of a request that fall in one region. The other lanes repeat an offset of theirs.
struct Located {
  Row offsets;
  Region* region;
  Mask lanes;
  bool is_uniform;

  char* at(int lane) const { return reinterpret_cast<char*>(region->begin) + offsets.lanes[lane]; }
};

bool allows(const Region& region, const Request& request) {
  if (region.space == Space::kConstant) return request.kind == Access::kRead;
  return request.space == Space::kGeneric || request.space == region.space;
}

// Finds the region of the first pending lane, and every other lane that falls in it.
EMULATOR_INLINE void locate(Warp& warp, const Instruction& instruction, const Request& request, Mask pending,
                            Located& located) {
  Memory& memory = warp.machine->memory;
  const Row* const addresses = warp[request.address];
  const int first = first_lane(pending);
  const bool is_shared = request.space == Space::kShared;
  const uintptr_t address = is_shared
                                ? memory.shared_window() + (addresses->lanes[first] + instruction.immediate)
                                : read<uint64_t>(addresses, first) + instruction.immediate;
  Region* const region = is_shared ? &memory.shared() : memory.find(address);
  const auto fail = [&](const char* problem) {
    refuse(request.kind, request.bytes, region, address, first, problem);
  };
  if (!region || !region->holds(address) || !region->holds(address + request.bytes - 1))
    fail("out of bounds");
  if (address & (request.bytes - 1)) fail("misaligned");
  if (!allows(*region, request)) fail("in the wrong address space");

  const uint32_t own = address - region->begin, last = region->bytes - request.bytes;
  const uint32_t *const lows = addresses[0].lanes, low = lows[first];
  // Lanes whose high word differs from the first lane's are left for another turn.
  if (!is_shared) {
    const uint32_t *const highs = addresses[1].lanes, high = highs[first];
    pending &= lanes_where([&](int lane) { return highs[lane] == high; });
  }
  const Mask alike = lanes_where([&](int lane) { return lows[lane] == low; });
  located.region = region;
  located.is_uniform = !(pending & ~alike);
  if (located.is_uniform) {
    located.lanes = pending;
    std::fill_n(located.offsets.lanes, kLanes, own);
    return;
  }
  const Mask inside = pending & lanes_where([&](int lane) {
                        const uint32_t step = lows[lane] - low, offset = own + step;
                        const bool wraps = !is_shared & ((lows[lane] < low) != (offset < own));
                        return (offset <= last) & !wraps & !(step & (request.bytes - 1));
                      });
  located.lanes = inside;
  Row offsets;
  for (int lane = 0; lane < kLanes; ++lane) {
    offsets.lanes[lane] = own + ((lows[lane] - low) & -uint32_t((inside & kLaneBits[lane]) != 0));
  }
  located.offsets = offsets;
}

Ticks global_latency(Warp& warp, const Located& located, bool is_load) {
  Ticks latency = 0;
  uint64_t previous = 0;
  for_each_lane(located.is_uniform ? 1 : located.lanes, [&](int lane) {
    const uint64_t line =
        (located.region->address_on_card + located.offsets.lanes[lane]) / L1Cache::kLineBytes;
    if (line == std::exchange(previous, line)) return;
    warp.memory_issue += kMemoryIssue;
    latency = std::max(latency, warp.machine->cache->latency(line, is_load));
  });
  return latency;
}

Ticks latency_of(Warp& warp, const Request& request, const Located& located) {
  const Space space = located.region->space;
  const bool is_atomic = request.kind == Access::kAtomic, is_generic = request.space == Space::kGeneric;
  if (space == Space::kGlobal) {
    const Ticks latency = global_latency(warp, located, request.kind == Access::kRead);
    return is_atomic ? kGlobalAtomic : latency;
  }
  if (request.space == Space::kConstant) return 0;
  warp.memory_issue += kMemoryIssue;
  if (space != Space::kShared) return kL1Latency;
  if (is_atomic) return is_generic ? kGenericSharedAtomic : kSharedAtomic;
  return is_generic ? kGenericSharedLatency : kSharedLatency;
}

void check(Warp& warp, const Instruction& instruction, const Request& request, const Located& located) {
  Region& region = *located.region;
  if (region.space == Space::kLocal) {
    for_each_lane(located.lanes, [&](int lane) {
      if (int(located.offsets.lanes[lane] / warp.machine->kernel().local_bytes) == warp.index * kLanes + lane)
        return;
      refuse(request.kind, request.bytes, &region, uintptr_t(located.at(lane)), lane, "out of bounds");
    });
  } else if (region.space != Space::kConstant) {
    const Access kind = instruction.is_volatile ? Access::kAtomic : request.kind;
    const bool needs_value = request.kind != Access::kWrite;
    record(region,
           {kind, warp.index, located.lanes, located.offsets.lanes, request.bytes, needs_value,
            located.is_uniform},
           warp.machine->clock);
  }
}

// Checks and times the next part of a request. It is shared by all accesses, to keep their handlers small.
[[gnu::noinline]] Ticks admit(Warp& warp, const Instruction& instruction, const Request& request,
                              Mask pending, Located& located) {
  locate(warp, instruction, request, pending, located);
  if (warp.machine->settings.checks) check(warp, instruction, request, located);
  return latency_of(warp, request, located);
}

template <typename Transfer>
EMULATOR_INLINE Ticks perform(Warp& warp, const Instruction& instruction, const Request& request,
                              Mask pending, Transfer transfer) {
  Ticks latency = 0;
  for (Located located; pending; pending &= ~located.lanes) {
    latency = std::max(latency, admit(warp, instruction, request, pending, located));
    transfer(located);
  }
  return latency;
}

template <typename T>
EMULATOR_INLINE T& element(const Located& located, int lane, int index = 0) {
  return reinterpret_cast<T*>(located.at(lane))[index];
}

template <Space kSpace, typename T, int kCount>
Ticks load(Warp& warp, const Instruction& instruction, Mask active) {
  const Request request{kSpace, Access::kRead, instruction.operands[kCount], sizeof(T) * kCount};
  return perform(warp, instruction, request, active, [&](const Located& located) {
    for (int i = 0; i < kCount; ++i) {
      const Operand result = instruction.operands[i];
      if (located.is_uniform) {
        write(warp, result, located.lanes, [value = element<T>(located, 0, i)](int) { return value; });
      } else {
        write(warp, result, located.lanes, [&](int lane) { return element<T>(located, lane, i); });
      }
    }
  });
}

template <Space kSpace, typename T, int kCount>
Ticks store(Warp& warp, const Instruction& instruction, Mask active) {
  const Request request{kSpace, Access::kWrite, instruction.operands[0], sizeof(T) * kCount};
  return perform(warp, instruction, request, active, [&](const Located& located) {
    for (int i = 0; i < kCount; ++i) {
      const Row* const values = warp[instruction.operands[1 + i]];
      for_each_lane(located.lanes, [&](int lane) { element<T>(located, lane, i) = read<T>(values, lane); });
    }
  });
}

// Replaces a value with `Update{}(value, b, c)`, a lane at a time and in a seeded order.
template <Space kSpace, typename T, typename Update>
Ticks atomic(Warp& warp, const Instruction& instruction, Mask active) {
  const Operand* const operands = instruction.operands + instruction.result_count;
  const Request request{kSpace, Access::kAtomic, operands[0], sizeof(T)};
  return perform(warp, instruction, request, active, [&](const Located& located) {
    // In global memory, a float32 sum flushes subnormal numbers.
    const float least = located.region->space == Space::kGlobal ? std::numeric_limits<float>::min() : 0;
    const uint32_t draw = warp.machine->random(), start = draw % kLanes, stride = draw / kLanes | 1;
    T before[kLanes] = {};
    for (uint32_t turn = 0; turn < kLanes; ++turn) {
      const int lane = (start + turn * stride) % kLanes;
      if (!(located.lanes & kLaneBits[lane])) continue;
      T& value = element<T>(located, lane);
      before[lane] = value;
      const T b = read<T>(warp[operands[1]], lane), c = read<T>(warp[operands[2]], lane);
      value = flushed(T(Update{}(flushed(value, least), flushed(b, least), c)), least);
    }
    if (instruction.result_count) {
      write(warp, instruction.operands[0], located.lanes, [&](int lane) { return before[lane]; });
    }
  });
}

template <Space kSpace>
void define_loads(InstructionTable& t, const std::string& space) {
  Types<uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t>::for_each([&]<class T>(T) {
    t["ld" + space + suffix<T>()] = {load<kSpace, T, 1>, 1};
    t["ld" + space + ".v2" + suffix<T>()] = {load<kSpace, T, 2>, 2};
    t["ld" + space + ".v4" + suffix<T>()] = {load<kSpace, T, 4>, 4};
  });
  for (const std::string count : {"", ".v2"})
    t["ld" + space + count + ".s64"] = t["ld" + space + count + ".u64"];
}

template <Space kSpace>
void define_loads_and_stores(InstructionTable& t, const std::string& space) {
  define_loads<kSpace>(t, space);
  Types<uint8_t, uint16_t, uint32_t, uint64_t>::for_each([&]<class T>(T) {
    t["st" + space + suffix<T>()] = {store<kSpace, T, 1>, 0};
    t["st" + space + ".v2" + suffix<T>()] = {store<kSpace, T, 2>, 0};
    t["st" + space + ".v4" + suffix<T>()] = {store<kSpace, T, 4>, 0};
  });
}

template <Space kSpace>
void define_atomics(InstructionTable& t, const std::string& space) {
  const auto define = [&]<class... Ts, class Update>(const std::string& name, Types<Ts...>, Update) {
    ((t["atom" + space + name + suffix<Ts>()] = {atomic<kSpace, Ts, Update>, 1, Flow::kAtomic}), ...);
    ((t["red" + space + name + suffix<Ts>()] = {atomic<kSpace, Ts, Update>, 0, Flow::kAtomic}), ...);
  };
  using Words = Types<uint32_t, uint64_t>;
  using Ordered = Types<uint32_t, uint64_t, int32_t, int64_t>;
  define(".add", Types<uint32_t, uint64_t, int32_t, float, double>{},
         [](auto a, auto b, auto) { return a + b; });
  define(".min", Ordered{}, [](auto a, auto b, auto) { return minimum(a, b); });
  define(".max", Ordered{}, [](auto a, auto b, auto) { return maximum(a, b); });
  define(".and", Words{}, [](auto a, auto b, auto) { return a & b; });
  define(".or", Words{}, [](auto a, auto b, auto) { return a | b; });
  define(".xor", Words{}, [](auto a, auto b, auto) { return a ^ b; });
  define(".exch", Words{}, [](auto, auto b, auto) { return b; });
  define(".cas", Unsigned{}, [](auto a, auto b, auto c) { return a == b ? c : a; });
  define(".inc", Types<uint32_t>{}, [](auto a, auto b, auto) { return a >= b ? 0 : a + 1; });
}

template <int kWindows>
Ticks convert_address(Warp& warp, const Instruction& instruction, Mask active) {
  const uint64_t shift = kWindows * warp.machine->memory.shared_window();
  const Row* const addresses = warp[instruction.operands[1]];
  write(warp, instruction.operands[0], active,
        [&](int lane) { return read<uint64_t>(addresses, lane) + shift; });
  return 0;
}

}  // namespace

void define_memory_accesses(InstructionTable& t) {
  define_loads_and_stores<Space::kGeneric>(t, "");
  define_loads_and_stores<Space::kGlobal>(t, ".global");
  define_loads_and_stores<Space::kShared>(t, ".shared");
  define_loads_and_stores<Space::kLocal>(t, ".local");
  define_loads<Space::kConstant>(t, ".param");
  define_loads<Space::kConstant>(t, ".const");
  define_atomics<Space::kGeneric>(t, "");
  define_atomics<Space::kGlobal>(t, ".global");
  define_atomics<Space::kShared>(t, ".shared");
  for (const std::string space : {"global", "local", "param", "const"}) {
    t["cvta." + space + ".u64"] = t["cvta.to." + space + ".u64"] = {convert_address<0>};
  }
  t["cvta.shared.u64"] = {convert_address<1>};
  t["cvta.to.shared.u64"] = {convert_address<-1>};
}

}  // namespace emulator
