// The CPU back end. It is compiled once per instruction set, each time into another namespace.
#include "auction/cpu.h"
#include "backends/table.h"
#include "mean_cost/cpu.h"
#include "nearest/cpu.h"

namespace flemme::FLEMME_ISA {

extern const Backend backend{FLEMME_ISA_NAME, /*splits_mass=*/true, nearest, auction,
                             mean_cost,       mean_cost_gradient};

}  // namespace flemme::FLEMME_ISA
