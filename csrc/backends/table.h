// The operations that every back end provides. Each one's contract is in its algorithm's folder.
#pragma once

#include <string>
#include <vector>

#include "auction/contract.h"
#include "mean_cost/contract.h"
#include "nearest/contract.h"

namespace flemme {

struct Backend {
  const char* name;
  bool splits_mass;  // whether its auction takes clouds of unequal sizes
  void (*nearest)(const NearestJob&, const Resources&);
  void (*auction)(const AuctionJob&, const Resources&);
  void (*mean_cost)(const MeanCostJob&, const Resources&);
  void (*mean_cost_gradient)(const MeanCostGradientJob&, const Resources&);
  // Why the operations cannot run on the current device, and what to do about it. Empty if they can.
  std::string (*find_obstacle)() = [] { return std::string(); };
};

// The CPU back end for each instruction set that this processor has, fastest first.
std::vector<const Backend*> cpu_backends();

const Backend& cuda_backend();

}  // namespace flemme
