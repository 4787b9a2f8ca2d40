#include "algorithms/released/minibatch.hpp"

#include "core/data/trajectory.hpp"

namespace troupe {

void PolicyMinibatch::gather(const Batch& data, std::span<const uint32_t> picked, const AgentSpec& agent,
                             const Encoder& encoder, std::span<const size_t> by_step) {
  rows = picked.size();
  evaluated_once = false;
  inputs.resize(rows * encoder.width());
  encoder.encode(data[column::observation], picked, inputs.data());
  numbers.resize(number_count, rows);

  const size_t action_size = agent.action.size();
  const auto taken = data.view<float>(column::action);
  actions.resize(action_size, rows);
  for (size_t j = 0; j < action_size; ++j) {
    for (size_t i = 0; i < rows; ++i) actions[j][i] = taken[picked[i] * action_size + j];
  }

  if (const Array* recorded = data.find(column::state)) {
    sequences_by_step.assign(by_step.begin(), by_step.end());
    if (by_step.empty()) sequences_by_step = {rows};
    states = recorded->select(picked.first(sequences_by_step[0]));
  }

  if (!agent.masked) return;
  const size_t choices = agent.action.total_choices();
  const auto mask = data.view<uint8_t>(column::mask);
  mask_bias.resize(choices, rows);
  for (size_t j = 0; j < choices; ++j) {
    for (size_t i = 0; i < rows; ++i) mask_bias[j][i] = mask[picked[i] * choices + j] ? 0 : -1e9F;
  }
}

void PolicyMinibatch::gather(Number number, std::span<const float> column, std::span<const uint32_t> picked) {
  for (size_t i = 0; i < picked.size(); ++i) numbers[number][i] = column[picked[i]];
}

}  // namespace troupe
