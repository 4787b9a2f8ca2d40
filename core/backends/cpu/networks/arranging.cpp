// A plan's segments and memory. Both follow from shapes alone.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/backends/cpu/networks/plan.hpp"

namespace troupe::fused {
namespace {

using Home = Storage::Home;
using kernels::max_lanes;

bool reads_any(const Step& step, const std::set<size_t>& storages) {
  return std::ranges::any_of(step.reads, [&](size_t storage) { return storages.contains(storage); });
}

/// Work on uniform values would end a segment, so it waits until some rows need it.
std::vector<Step> with_uniform_work_put_off(std::vector<Step> steps) {
  std::vector<Step> ordered, waiting;
  std::set<size_t> owed;
  const auto catch_up = [&] {
    std::ranges::move(std::exchange(waiting, {}), std::back_inserter(ordered));
    owed.clear();
  };
  for (Step& step : steps) {
    const bool waits = step.kind == Step::Kind::once;
    if (waits) owed.insert(step.writes.begin(), step.writes.end());
    if (!waits && reads_any(step, owed)) catch_up();
    (waits ? waiting : ordered).push_back(std::move(step));
  }
  catch_up();
  return ordered;
}

std::vector<Segment> in_segments(std::vector<Step> steps) {
  std::vector<Segment> segments;
  std::set<size_t> summed;
  size_t least = 1;
  for (Step& step : with_uniform_work_put_off(std::move(steps))) {
    if (step.kind == Step::Kind::once || step.kind == Step::Kind::sequences) step.least_rows = SIZE_MAX;
    const size_t most = std::max(step.least_rows, step.most_rows);
    if (segments.empty() || reads_any(step, summed) ||
        std::max(least, step.least_rows) > std::min(segments.back().block, most)) {
      segments.emplace_back();
      summed.clear();
      least = 1;
    }
    least = std::max(least, step.least_rows);
    segments.back().block = std::min(segments.back().block, most);
    if (step.kind == Step::Kind::sum) summed.insert(step.writes[0]);
    segments.back().steps.push_back(std::move(step));
  }
  return segments;
}

/// When a storage is in use, in steps from the start of the forward pass.
struct Life {
  size_t first = SIZE_MAX, last = 0;
  /// The same, taking in the whole of any segment that goes block by block.
  size_t first_wide = SIZE_MAX, last_wide = 0;
  std::set<const Segment*> segments;
  std::array<bool, 2> in_pass{};
};

std::vector<Life> lives_of(const Plan& plan) {
  std::vector<Life> lives(plan.storages.size());
  size_t time = 0;
  for (size_t pass = 0; pass < 2; ++pass) {
    for (const Segment& segment : plan.segments[pass]) {
      const size_t start = time, end = time + segment.steps.size() - 1;
      const bool is_whole = segment.block == SIZE_MAX;
      for (const Step& step : segment.steps) {
        for (const auto* list : {&step.reads, &step.writes}) {
          for (const size_t storage : *list) {
            Life& life = lives[storage];
            life.first = std::min(life.first, time);
            life.first_wide = std::min(life.first_wide, is_whole ? time : start);
            life.last = time;
            life.last_wide = is_whole ? time : end;
            life.segments.insert(&segment);
            life.in_pass[pass] = true;
          }
        }
        ++time;
      }
    }
  }
  return lives;
}

/// Storages share a slot where their lives do not meet.
class Slots {
 public:
  void add(Storage& storage, size_t first, size_t last) { tenants_.push_back({&storage, first, last}); }

  Plan::Room assign() {
    struct Slot {
      size_t floats = 0, free_from = 0;
      std::vector<Storage*> tenants;
    };
    std::vector<Slot> slots;
    std::ranges::stable_sort(tenants_, {}, &Tenant::first);
    for (const Tenant& tenant : tenants_) {
      const size_t floats = tenant.storage->floats;
      // The smallest that is large enough, or else the largest.
      const auto misfit = [&](const Slot& slot) {
        return std::tuple(slot.free_from > tenant.first, slot.floats < floats,
                          std::max(slot.floats, floats) - std::min(slot.floats, floats));
      };
      auto best = std::ranges::min_element(slots, {}, misfit);
      if (best == slots.end() || best->free_from > tenant.first) best = slots.emplace(slots.end());
      best->floats = std::max(best->floats, floats);
      best->free_from = tenant.last + 1;
      best->tenants.push_back(tenant.storage);
    }
    Plan::Room room;
    for (const Slot& slot : slots) {
      for (Storage* storage : slot.tenants)
        std::tie(storage->index, storage->skew) = std::pair(room.by_row, room.fixed);
      room.by_row += slot.floats;
      // The gap keeps slots in different cache sets.
      room.fixed += 5 * max_lanes;
    }
    return room;
  }

 private:
  struct Tenant {
    Storage* storage;
    size_t first, last;
  };

  std::vector<Tenant> tenants_;
};

}  // namespace

void Plan::arrange(std::vector<Step> forward_steps, std::vector<Step> backward_steps) {
  segments = {in_segments(std::move(forward_steps)), in_segments(std::move(backward_steps))};
  const std::vector<Life> lives = lives_of(*this);
  Slots kept_slots, passing_slots;
  std::map<const Segment*, Slots> local_slots;
  size_t loaded_floats = 0;
  for (size_t i = 0; i < storages.size(); ++i) {
    Storage& storage = storages[i];
    const Life& life = lives[i];
    if (storage.home == Home::loaded || storage.home == Home::batch) {
      size_t& total = storage.home == Home::loaded ? loaded_floats : batch_floats;
      storage.index = std::exchange(total, total + padded(storage.floats));
    }
    const bool is_callers =
        storage.home == Home::input || storage.home == Home::pixels || storage.home == Home::outputs;
    if ((is_callers && life.in_pass[1]) || storage.home == Home::batch) compacts = false;
    if (storage.home != Home::passing || life.segments.empty()) continue;
    if (life.in_pass[0] && life.in_pass[1]) {
      storage.home = Home::kept;
      kept_slots.add(storage, 0, 1);
    } else if (life.segments.size() == 1 && (*life.segments.begin())->block < SIZE_MAX) {
      storage.home = Home::local;
      local_slots[*life.segments.begin()].add(storage, life.first, life.last);
    } else {
      passing_slots.add(storage, life.first_wide, life.last_wide);
    }
  }
  kept = kept_slots.assign();
  passing = passing_slots.assign();
  for (auto& [segment, slots] : local_slots)
    local_floats = std::max(local_floats, slots.assign().floats(segment->block));
  loaded = Matrix(1, loaded_floats + max_lanes);
}

}  // namespace troupe::fused
