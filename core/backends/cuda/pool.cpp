#include "core/backends/cuda/pool.hpp"

#include <bit>

namespace troupe::cuda {
namespace {

/// A smaller upload takes less time than the events that would order it.
constexpr size_t least_ahead = 64 << 10;

/// For a larger one, a second place costs too much memory.
bool goes_ahead(size_t bytes) {
  return bytes >= least_ahead && bytes <= 512 << 20;
}

/// A slot that nothing has wanted for so many rounds is given back.
constexpr uint64_t longest_idle = 4096;

}  // namespace

std::shared_ptr<Pool::Slot> Pool::find(size_t bytes, bool ahead) {
  Device& device = queue_.after_all();
  const uint64_t now = queue_.rounds();
  std::shared_ptr<Slot> best;
  for (const std::shared_ptr<Slot>& slot : slots_) {
    if (slot.use_count() > 1) continue;
    if (!slot->free_since) {
      slot->free_since = now;
      if (slot->memory.bytes >= least_ahead) slot->unused_after = device.mark();
    }
    const bool fits = slot->memory.bytes >= bytes && slot->memory.bytes <= 2 * std::max(bytes, alignment);
    if (fits && (!ahead || slot->free_since < now) && (!best || slot->free_since < best->free_since))
      best = slot;
  }
  if (!best) {
    // Batches that keep growing leave slots that are too small.
    std::erase_if(slots_, [&](const auto& slot) {
      const bool is_outgrown = slot->memory.bytes < bytes && slot->memory.bytes >= 64 << 20;
      return slot->free_since && (is_outgrown || now - *slot->free_since > longest_idle);
    });
    const size_t room = round_up(std::max<size_t>(bytes, 1), std::max(alignment, std::bit_floor(bytes) / 8));
    best = slots_.emplace_back(std::make_shared<Slot>(device.allocate(room, "a batch's columns")));
  }
  best->free_since.reset();
  return best;
}

Leased Pool::take(size_t bytes) {
  const std::shared_ptr<Slot> slot = find(bytes, false);
  return {slot->memory.part(0, bytes), slot};
}

Leased Pool::upload(std::span<const std::byte> bytes) {
  const bool ahead = goes_ahead(bytes.size());
  const std::shared_ptr<Slot> slot = find(bytes.size(), ahead);
  Leased leased{slot->memory.part(0, bytes.size()), slot};
  ahead ? queue_.aside().upload_ahead(leased, bytes, slot->unused_after)
        : queue_.aside().upload(leased, bytes);
  return leased;
}

}  // namespace troupe::cuda
