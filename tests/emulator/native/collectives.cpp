// Instructions that the lanes of a warp, or the threads of a block, execute together.
#include "lanewise.h"
#include "machine.h"

namespace emulator {
namespace {

// Calls `visit` with each set of lanes that name one another in the instruction's last operand.
template <typename Visit>
EMULATOR_INLINE void for_each_team(const Warp& warp, const Instruction& instruction, Mask active,
                                   Visit visit) {
  const Row& members = *warp[instruction.operands[instruction.operand_count - 1]];
  while (active) {
    const Mask named = members.lanes[first_lane(active)], team = named & warp.live;
    const Mask agreeing = active & lanes_where([&](int lane) { return members.lanes[lane] == named; });
    if (agreeing & ~team) throw Fault{"a lane is missing from its own mask", first_lane(agreeing & ~team)};
    if (team & ~agreeing) throw Fault{"lanes meet with different masks", first_lane(team & ~agreeing)};
    visit(team);
    active &= ~team;
  }
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
Ticks shuffle(Warp& warp, const Instruction& instruction, Mask active) {
  const Row values = *warp[instruction.operands[2]];
  const Row &steps = *warp[instruction.operands[3]], &shapes = *warp[instruction.operands[4]];
  Row sources, is_in_range;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int step = steps.lanes[lane] & 31, clamp = shapes.lanes[lane] & 31,
              segment = shapes.lanes[lane] >> 8 & 31;
    const int first = lane & segment, limit = first | (clamp & ~segment);
    const int source = kMode == Shuffle::kUp          ? lane - step
                       : kMode == Shuffle::kDown      ? lane + step
                       : kMode == Shuffle::kButterfly ? lane ^ step
                                                      : first | (step & ~segment);
    is_in_range.lanes[lane] = kMode == Shuffle::kUp ? source >= limit : source <= limit;
    sources.lanes[lane] = is_in_range.lanes[lane] ? source : lane;
  }
  for_each_team(warp, instruction, active, [&](Mask team) {
    if (team == kAllLanes) return;
    const Mask strays = team & lanes_where([&](int lane) { return !(team >> sources.lanes[lane] & 1); });
    if (strays) throw Fault{"a shuffle reads a lane outside its mask", first_lane(strays)};
  });
  write(warp, instruction.operands[0], active, [&](int lane) { return values.lanes[sources.lanes[lane]]; });
  write(warp, instruction.operands[1], active, [&](int lane) { return is_in_range.lanes[lane]; });
  warp.memory_issue += kMemoryIssue;
  return 0;
}

// Gives every lane of a team `Function{}(values, team)`.
template <typename Function>
Ticks run_for_teams(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_team(warp, instruction, active, [&](Mask team) {
    const uint32_t result = Function{}(warp[instruction.operands[1]], team);
    write(warp, instruction.operands[0], team, [&](int) { return result; });
  });
  return 0;
}

template <typename Function>
Semantics for_teams(Function) {
  return {run_for_teams<Function>, 1, Flow::kCollective};
}

template <typename T, T kIdentity, typename Combine>
Semantics reduction(Combine) {
  return for_teams([](const Row* values, Mask team) {
    T total = kIdentity;
    for (int lane = 0; lane < kLanes; ++lane) {
      const T value = read<T>(values, lane);
      total = Combine{}(total, team & kLaneBits[lane] ? value : kIdentity);
    }
    return total;
  });
}

template <typename T>
Ticks match_any(Warp& warp, const Instruction& instruction, Mask active) {
  const Row* const values = warp[instruction.operands[1]];
  for_each_team(warp, instruction, active, [&](Mask team) {
    write(warp, instruction.operands[0], team, [&](int lane) {
      return team & lanes_where([&](int other) { return read<T>(values, other) == read<T>(values, lane); });
    });
  });
  return 0;
}

Ticks active_mask(Warp& warp, const Instruction& instruction, Mask active) {
  write(warp, instruction.operands[0], active, [&](int) { return active; });
  return 0;
}

// Shuffles and votes promise nothing about memory. Only this orders the accesses of a warp's lanes.
Ticks synchronise_warp(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_team(warp, instruction, active,
                [&](Mask team) { warp.machine->clock.synchronise_lanes(warp.index, team, warp.live); });
  return 0;
}

// Runs once the whole block has arrived, and gives every thread `Function{}(votes, voters)`.
template <typename Function>
Semantics voting_barrier(Function) {
  const Handler run = [](Warp& warp, const Instruction& instruction, Mask active) {
    const uint32_t result = Function{}(warp.machine->barrier_votes, warp.machine->barrier_voters);
    write(warp, instruction.operands[0], active, [&](int) { return result; });
    return Ticks(0);
  };
  return {run, 1, Flow::kBarrier};
}

}  // namespace

void define_collectives(InstructionTable& t) {
  t["shfl.sync.up.u32"] = {shuffle<Shuffle::kUp>, 2, Flow::kCollective};
  t["shfl.sync.down.u32"] = {shuffle<Shuffle::kDown>, 2, Flow::kCollective};
  t["shfl.sync.bfly.u32"] = {shuffle<Shuffle::kButterfly>, 2, Flow::kCollective};
  t["shfl.sync.idx.u32"] = {shuffle<Shuffle::kIndex>, 2, Flow::kCollective};

  t["vote.sync.ballot.u32"] = for_teams([](const Row* votes, Mask team) { return team & true_lanes(votes); });
  t["vote.sync.any.pred"] =
      for_teams([](const Row* votes, Mask team) { return !!(team & true_lanes(votes)); });
  t["vote.sync.all.pred"] =
      for_teams([](const Row* votes, Mask team) { return !(team & ~true_lanes(votes)); });
  t["match.any.sync.u32"] = {match_any<uint32_t>, 1, Flow::kCollective};
  t["match.any.sync.u64"] = {match_any<uint64_t>, 1, Flow::kCollective};
  t["activemask.u32"] = {active_mask};

  Types<uint32_t, int32_t>::for_each([&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    t["redux.sync.add" + suffix<T>()] = reduction<T, 0>([](T a, T b) { return a + b; });
    t["redux.sync.min" + suffix<T>()] = reduction<T, Limits::max()>([](T a, T b) { return minimum(a, b); });
    t["redux.sync.max" + suffix<T>()] = reduction<T, Limits::min()>([](T a, T b) { return maximum(a, b); });
  });
  t["redux.sync.and.u32"] = reduction<uint32_t, ~0u>([](uint32_t a, uint32_t b) { return a & b; });
  t["redux.sync.or.u32"] = reduction<uint32_t, 0>([](uint32_t a, uint32_t b) { return a | b; });
  t["redux.sync.xor.u32"] = reduction<uint32_t, 0>([](uint32_t a, uint32_t b) { return a ^ b; });

  t["bar.warp.sync"] = {synchronise_warp, 0, Flow::kCollective};
  t["barrier.cluster.wait"] = {nullptr, 0, Flow::kBarrier};
  for (const std::string name : {"bar", "barrier"}) {
    t[name + ".sync"] = {nullptr, 0, Flow::kBarrier};
    t[name + ".red.popc.u32"] = voting_barrier([](int votes, int) { return votes; });
    t[name + ".red.or.pred"] = voting_barrier([](int votes, int) { return votes > 0; });
    t[name + ".red.and.pred"] = voting_barrier([](int votes, int voters) { return votes == voters; });
  }
}

}  // namespace emulator
