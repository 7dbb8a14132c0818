// Runs one warp. Lanes that a branch separates run as groups, which join again at the same instruction.
#include <utility>

#include "machine.h"

namespace emulator {
namespace {

enum class Outcome { kContinues, kGivesWay, kAtBarrier };

void park(Warp& warp, int next, Mask lanes, bool is_waiting = false) {
  if (!lanes) return;
  for (int i = 0; i < warp.group_count; ++i) {
    if (warp.groups[i].next == next) {
      warp.groups[i] = {next, warp.groups[i].lanes | lanes, false};
      return;
    }
  }
  warp.groups[warp.group_count++] = {next, lanes, is_waiting};
}

// The group that is furthest behind goes first, so that lanes join as early as on a card.
// A seeded schedule now and then takes another, since a card promises no order.
Group take_group(Warp& warp) {
  Machine& machine = *warp.machine;
  const bool is_reversed = warp.group_count > 1 && machine.settings.seed && machine.random() % 4 == 0;
  Group* chosen = nullptr;
  for (Group* group = warp.groups; group < warp.groups + warp.group_count; ++group) {
    if (!group->is_waiting && (!chosen || (group->next < chosen->next) != is_reversed)) chosen = group;
  }
  if (!chosen) {
    const Group& stuck = warp.groups[0];
    throw LocatedFault{{"a deadlock: lanes wait for others that will not come", first_lane(stuck.lanes)},
                       warp.index,
                       stuck.next};
  }
  return std::exchange(*chosen, warp.groups[--warp.group_count]);
}

// The first instruction after `next` at which another group stands, or -1.
int next_meeting(const Warp& warp, int next) {
  unsigned meeting = -1;
  for (int i = 0; i < warp.group_count; ++i) {
    if (warp.groups[i].next > next) meeting = std::min<unsigned>(meeting, warp.groups[i].next);
  }
  return meeting;
}

// Of the lanes at a barrier or a collective, those for which everyone has arrived.
Mask complete_lanes(const Warp& warp, const Instruction& instruction, Mask present) {
  const Mask absent = warp.live & ~present;
  if (!absent) return present;
  if (instruction.flow == Flow::kBarrier) return 0;
  const Row& members = *warp[instruction.operands[instruction.operand_count - 1]];
  return present & lanes_where([&](int lane) { return !(members.lanes[lane] & absent); });
}

// ptxas reorders the instructions between two branches, so each starts as soon as its operands are ready.
EMULATOR_INLINE void execute(Warp& warp, const Instruction& instruction, Mask active) {
  Ticks* const ready = warp.ready;
  const uint16_t* const awaited = instruction.awaited;
  Ticks start = std::max({warp.branch_time, ready[awaited[0]], ready[awaited[1]], ready[awaited[2]]});
  for (int i = 3; i < instruction.awaited_count; ++i) start = std::max(start, ready[awaited[i]]);
  warp.issue += instruction.issue;
  warp.time = std::max(warp.time + instruction.issue, start);
  Ticks done = start + instruction.latency;
  if (active && instruction.flow != Flow::kBarrier) done += instruction.run(warp, instruction, active);
  ready[instruction.result_count ? instruction.operands[0].row : kDiscardRow] = done;
  for (int i = 1; i < instruction.result_count; ++i) ready[instruction.operands[i].row] = done;
}

void branch_by_index(Warp& warp, const Instruction& instruction, Mask active) {
  const std::vector<int>& targets = warp.machine->kernel().branch_tables[instruction.immediate];
  for_each_lane(active, [&](int lane) {
    const uint32_t index = warp[instruction.operands[0]]->lanes[lane];
    if (index >= targets.size()) throw Fault{"a branch's index is out of bounds", lane};
    park(warp, targets[index], kLaneBits[lane]);
  });
}

// Runs a group until it splits, meets another, waits or ends. `next` follows it, so that faults can be
// located.
EMULATOR_INLINE Outcome run_group(Warp& warp, int& next, Mask lanes, int64_t& executed) {
  const Instruction* const code = warp.machine->kernel().code.data();
  for (const int meeting = next_meeting(warp, next); next != meeting;) {
    const Instruction& instruction = code[next];
    Mask active = lanes;
    if (instruction.is_guarded) {
      active &= true_lanes(warp[instruction.guard]) ^ -Mask(instruction.is_guard_negated);
    }
    if (instruction.flow >= Flow::kCollective) {
      const Mask complete = complete_lanes(warp, instruction, active);
      if (complete != lanes) {
        park(warp, next + 1, lanes & ~active);
        park(warp, next, active & ~complete, /*is_waiting=*/true);
        if (!complete) return Outcome::kContinues;
        execute(warp, instruction, complete);
        lanes = complete, ++next;
        break;
      }
    }
    execute(warp, instruction, active);
    ++executed, ++next;
    if (instruction.flow == Flow::kNext) [[likely]] {
      continue;
    }
    switch (instruction.flow) {
      case Flow::kBranch:
        warp.branch_time = warp.time += active ? kBranchTaken : kBranchNotTaken;
        if (!active) continue;
        if (active == lanes && !warp.group_count) {
          next = instruction.immediate;
          continue;
        }
        park(warp, instruction.immediate, active);
        break;
      case Flow::kIndexedBranch:
        warp.branch_time = warp.time += kBranchTaken;
        branch_by_index(warp, instruction, active);
        break;
      case Flow::kExit:
        warp.live &= ~active;
        for (int i = 0; i < warp.group_count; ++i) warp.groups[i].is_waiting = false;
        break;
      case Flow::kBarrier:
        warp.barrier = &instruction;
        park(warp, next, lanes);
        return Outcome::kAtBarrier;
      case Flow::kAtomic:
        if (!warp.machine->settings.seed) continue;
        park(warp, next, lanes);
        return Outcome::kGivesWay;
      default:
        continue;
    }
    lanes &= ~active;
    break;
  }
  park(warp, next, lanes);
  return Outcome::kContinues;
}

}  // namespace

bool run_warp(Warp& warp) {
  Outcome outcome = Outcome::kContinues;
  int64_t executed = 0;
  while (warp.group_count && outcome == Outcome::kContinues) {
    Group group = take_group(warp);
    try {
      outcome = run_group(warp, group.next, group.lanes, executed);
    } catch (const Fault& fault) {
      throw LocatedFault{fault, warp.index, group.next};
    }
  }
  warp.machine->launches.back().instructions += executed;
  return outcome != Outcome::kGivesWay;
}

}  // namespace emulator
