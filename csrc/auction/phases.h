// The loop over one level's phases, which every back end runs.
#pragma once

#include "auction/schedule.h"

namespace flemme {

// Where the loop stands. A GPU driver may pause it, so that no kernel runs for long.
enum class Step { kBid, kCertify, kCertifyAtZeroPrices, kDone };

// Goes on from `step`. Returns kDone, or the step in which the driver paused. The driver provides:
//
//   consult(question)  passes the schedule to `question`, once, and returns its answer
//   bid()              runs a phase and records its plan in the schedule, or returns false to pause
//   certify()          gives the schedule that plan's mean regret, or returns false to pause
//   prepare_phase()    makes the prices and the search ready for another phase
//   clear_prices()     sets all prices to zero, and records the last plan again
template <typename Driver>
FLEMME_INLINE Step run_phases(Driver& driver, Step step) {
  while (true) {
    if (step == Step::kBid) {
      if (!driver.bid()) return step;
      step = Step::kCertify;
    }
    const bool at_zero = step == Step::kCertifyAtZeroPrices;
    if (at_zero || driver.consult([](Schedule& schedule) { return schedule.wants_certificate(); })) {
      if (!driver.certify()) return step;
    }
    if (driver.consult(
            [=](Schedule& schedule) { return at_zero ? schedule.restart() : schedule.advance(); })) {
      driver.prepare_phase();
      step = Step::kBid;
    } else if (driver.consult([](Schedule& schedule) { return schedule.wants_zero_prices(); })) {
      driver.clear_prices();
      step = Step::kCertifyAtZeroPrices;
    } else {
      return Step::kDone;
    }
  }
}

}  // namespace flemme
