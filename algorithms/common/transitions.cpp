#include "algorithms/common/transitions.hpp"

#include "core/data/trajectory.hpp"

namespace troupe {

void Transitions::take(const Batch& draw, std::span<const uint32_t> picked, size_t batch_size,
                       const Encoder& encoder) {
  rows = picked.size();
  const size_t row = picked.empty() ? 0 : picked[0];
  first = row % batch_size;
  scale = 1 / static_cast<float>(batch_size);
  const auto point = [&]<class T>(const T*& pointer, const char* name) {
    const Array* array = draw.find(name);
    pointer = array ? array->view<T>().data() + row * array->row_bytes() / sizeof(T) : nullptr;
  };
  point(action, column::action);
  point(reward, column::reward);
  point(discount, column::discount);
  point(weight, column::weight);
  point(next_mask, column::next_mask);
  inputs.resize(rows * encoder.width());
  next_inputs.resize(inputs.size());
  encoder.encode(draw[column::observation].row(row), rows, inputs.data());
  encoder.encode(draw[column::next_observation].row(row), rows, next_inputs.data());
}

}  // namespace troupe
