#include "core/backends/cpu/networks/network.hpp"

#include "core/backends/cpu/networks/lowering.hpp"

namespace troupe::fused {

const Plan& Network::plan_for(const Use& use) {
  for (const auto& [own, plan] : plans_) {
    if (own == use) return *plan;
  }
  auto plan = std::make_unique<Plan>();
  Lowering(spec_, use, packed_, *plan).run();
  is_stale = true;
  return *plans_.emplace_back(use, std::move(plan)).second;
}

}  // namespace troupe::fused
