// The CUDA back end's operations. Each is defined by the cuda.cu in its algorithm's folder.
#pragma once

#include "backends/table.h"

namespace flemme::cuda {

void nearest(const NearestJob& job, const Resources& resources);
void auction(const AuctionJob& job, const Resources& resources);
void mean_cost(const MeanCostJob& job, const Resources& resources);
void mean_cost_gradient(const MeanCostGradientJob& job, const Resources& resources);

}  // namespace flemme::cuda
