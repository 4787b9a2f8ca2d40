#include "algorithms/networks/observed_parts.hpp"
#include "core/data/observation_keys.hpp"

namespace troupe {
namespace {

/// Frames of one key, which lie together among the encoded inputs.
struct History {
  size_t first;
  size_t width;  ///< Of one frame.
  size_t frames;
};

/// Those that hold no set and no large choice.
std::vector<History> plain_histories(const Encoder& encoder) {
  std::vector<size_t> inputs(encoder.space().size());
  std::vector<bool> is_index(inputs.size());
  size_t number = 0;
  for (const ObservationLayout::Run& run : encoder.layout().vector()) {
    for (size_t i = run.first; i < run.first + run.count; ++i, ++number) {
      inputs[i] = encoder.inputs_of(number);
      is_index[i] = encoder.stays_index(number);
    }
  }
  std::vector<History> found;
  size_t place = 0, column = 0;
  for (const auto [size, frames] : history_runs(encoder.space())) {
    const size_t first = column;
    bool is_plain = true;
    for (const size_t end = place + size * frames; place < end; column += inputs[place++])
      is_plain = is_plain && !is_index[place];
    if (frames > 1 && is_plain && column > first) found.push_back({first, (column - first) / frames, frames});
  }
  return found;
}

}  // namespace

void add_changes(NetworkSpec& trunk, const Encoder& encoder) {
  // Stored runs with `env.frame_stack` have no such layer.
  const auto histories = encoder.space().is_stack() ? std::vector<History>() : plain_histories(encoder);
  if (histories.empty()) return;
  const size_t offset = trunk.inputs() - encoder.vector_width();
  const auto layer = [&](const Scope& s, const Value& x) {
    std::vector<Value> parts{x};
    for (const auto [first, width, frames] : histories) {
      const size_t older = (frames - 1) * width, start = offset + first;
      const Value change = slice(s.argument(0), start + width, older) - slice(s.argument(0), start, older);
      // Small changes are magnified, and a noisy sensor's cannot swamp the rest.
      parts.push_back(2 * tanh(2 * change));
    }
    return concatenate(parts);
  };
  trunk.add("", layer, "with changes,");
}

}  // namespace troupe
