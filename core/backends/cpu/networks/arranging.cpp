// A plan's segments and memory. Both follow from shapes alone.

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "core/backends/cpu/networks/plan.hpp"

namespace troupe::fused {
namespace {

using Home = Storage::Home;
using kernels::max_lanes;

/// Of a block whose steps would take any number, so that its values stay near the cache.
constexpr size_t most_block_rows = 512;
/// A leaf of a sum does at least this much work, in all and for each float that it adds to the tree.
constexpr size_t least_leaf_work = 1 << 21, leaf_work_by_float = 512;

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

/// Runs of steps that agree on the size of a block.
std::vector<Segment> in_blocks(std::vector<Step> steps) {
  std::vector<Segment> segments;
  std::set<size_t> summed;
  for (Step& step : with_uniform_work_put_off(std::move(steps))) {
    if (step.kind == Step::Kind::once || step.kind == Step::Kind::sequences) step.least_rows = SIZE_MAX;
    const size_t most = std::max(step.least_rows, step.most_rows);
    if (segments.empty() || reads_any(step, summed) ||
        std::max(segments.back().least_rows, step.least_rows) > std::min(segments.back().block, most)) {
      segments.emplace_back();
      summed.clear();
    }
    segments.back().least_rows = std::max(segments.back().least_rows, step.least_rows);
    segments.back().block = std::min(segments.back().block, most);
    if (step.kind == Step::Kind::sum) summed.insert(step.writes[0]);
    segments.back().steps.push_back(std::move(step));
  }
  return segments;
}

bool meet(const Step& one, const Step& other) {
  const auto overlap = [](const std::vector<size_t>& these, const std::vector<size_t>& those) {
    return std::ranges::find_first_of(these, those) != these.end();
  };
  return overlap(one.writes, other.reads) || overlap(one.writes, other.writes) ||
         overlap(one.reads, other.writes);
}

bool meets_any(const Step& step, const std::vector<Step>& others) {
  return std::ranges::any_of(others, [&](const Step& other) { return meet(step, other); });
}

/// For steps that would take all the rows at once. Those that work on each row apart go first, as far as they
/// can, so that threads seldom have to meet. A product that divides its columns is a segment by itself.
void add_unblocked(std::vector<Step> steps, std::vector<Segment>& segments) {
  std::vector<Step> by_row;
  std::vector<std::vector<Step>> put_off;  // Each list depends only on earlier ones.
  const auto add_rows = [&] {
    if (!by_row.empty())
      segments.push_back(
          {.steps = std::exchange(by_row, {}), .block = most_block_rows, .least_rows = SIZE_MAX});
  };
  const auto catch_up = [&] {
    add_rows();
    for (std::vector<Step>& list : std::exchange(put_off, {}))
      segments.push_back({.steps = std::move(list), .runs_apart = true});
  };
  for (Step& step : steps) {
    size_t after = put_off.size();
    while (after > 0 && !meets_any(step, put_off[after - 1])) --after;
    if (step.kind != Step::Kind::rows) {
      put_off.resize(std::max(put_off.size(), after + 1));
      put_off[after].push_back(std::move(step));
      continue;
    }
    if (after > 0) catch_up();
    const bool is_alone = step.parts > 1;
    if (is_alone) add_rows();
    by_row.push_back(std::move(step));
    if (is_alone) add_rows();
  }
  catch_up();
}

std::vector<Segment> in_segments(std::vector<Step> steps) {
  std::vector<Segment> segments;
  for (Segment& segment : in_blocks(std::move(steps))) {
    if (segment.block == SIZE_MAX) {
      add_unblocked(std::move(segment.steps), segments);
    } else {
      segments.push_back(std::move(segment));
    }
  }
  return segments;
}

/// Gives the segment's sums their places, from `floats` on, and adds them to `placed`.
void place_sums(Segment& segment, std::vector<Storage>& storages, size_t& floats, std::set<size_t>& placed) {
  segment.first_sum = floats;
  for (const Step& step : segment.steps) {
    if (segment.runs_apart || step.kind != Step::Kind::sum) continue;
    Storage& storage = storages[step.writes[0]];
    storage.index = std::exchange(floats, floats + padded(storage.floats));
    placed.insert(step.writes[0]);
  }
  segment.sum_floats = floats - segment.first_sum;
  if (segment.sum_floats == 0) return;
  const size_t work = std::max(least_leaf_work, leaf_work_by_float * segment.sum_floats);
  segment.leaf_rows = std::bit_ceil(std::max(segment.least_rows, work / segment.work(1)));
  segment.block = std::bit_floor(segment.block);
}

/// When a storage is in use, in steps from the start of the forward pass.
struct Life {
  size_t first = SIZE_MAX, last = 0;
  /// The same, taking in the whole of each segment, whose steps may run at once.
  size_t first_wide = SIZE_MAX, last_wide = 0;
  std::set<Segment*> segments;
  std::array<bool, 2> in_pass{};
};

std::vector<Life> lives_of(Plan& plan) {
  std::vector<Life> lives(plan.storages.size());
  size_t time = 0;
  for (size_t pass = 0; pass < 2; ++pass) {
    for (Segment& segment : plan.segments[pass]) {
      const size_t start = time, end = time + segment.steps.size() - 1;
      for (const Step& step : segment.steps) {
        for (const auto* list : {&step.reads, &step.writes}) {
          for (const size_t storage : *list) {
            Life& life = lives[storage];
            life.first = std::min(life.first, time);
            life.first_wide = std::min(life.first_wide, start);
            life.last = time;
            life.last_wide = end;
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

  Room assign() {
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
    Room room;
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
  std::map<Segment*, Slots> local_slots;
  std::set<size_t> placed;
  for (std::vector<Segment>& pass : segments) {
    for (Segment& segment : pass) place_sums(segment, storages, batch_floats, placed);
  }
  size_t loaded_floats = 0;
  for (size_t i = 0; i < storages.size(); ++i) {
    Storage& storage = storages[i];
    const Life& life = lives[i];
    if (storage.home == Home::loaded || (storage.home == Home::batch && !placed.contains(i))) {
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
    } else if (life.segments.size() == 1 && !(*life.segments.begin())->runs_apart) {
      storage.home = Home::local;
      local_slots[*life.segments.begin()].add(storage, life.first, life.last);
    } else {
      passing_slots.add(storage, life.first_wide, life.last_wide);
    }
  }
  kept = kept_slots.assign();
  passing = passing_slots.assign();
  for (auto& [segment, slots] : local_slots) segment->local = slots.assign();
  loaded = Matrix(1, loaded_floats + max_lanes);
}

}  // namespace troupe::fused
