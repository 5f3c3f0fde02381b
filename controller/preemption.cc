#include "controller/preemption.h"

#include <algorithm>
#include <tuple>

namespace baton::controller {

std::optional<std::vector<const Tenant*>> ChooseVictims(std::span<const Tenant* const> tenants,
                                                        int priority, int slots) {
  std::vector<const Tenant*> victims;
  std::vector<const Tenant*> candidates;
  for (const Tenant* tenant : tenants) {
    if (tenant->slots == 0) continue;
    const bool outranked = tenant->priority < priority;
    if (tenant->ending || (outranked && tenant->stopping)) {
      slots -= tenant->slots;
      if (outranked) victims.push_back(tenant);
    } else if (outranked) {
      candidates.push_back(tenant);
    }
  }
  if (slots <= 0) return victims;

  std::ranges::sort(candidates, {}, &Tenant::priority);
  int within_reach = 0;
  const auto highest = std::ranges::find_if(
      candidates, [&](const Tenant* tenant) { return (within_reach += tenant->slots) >= slots; });
  if (highest == candidates.end()) return std::nullopt;
  const int ceiling = (*highest)->priority;
  std::erase_if(candidates, [&](const Tenant* tenant) { return tenant->priority > ceiling; });

  while (slots > 0) {
    // One that is enough by itself, or else the largest.
    const auto next = std::ranges::min_element(candidates, {}, [&](const Tenant* tenant) {
      return std::tuple(std::max(slots - tenant->slots, 0), tenant->priority, tenant->slots,
                        -tenant->number);
    });
    slots -= (*next)->slots;
    victims.push_back(*next);
    candidates.erase(next);
  }
  return victims;
}

}  // namespace baton::controller
