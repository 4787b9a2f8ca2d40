#include "algorithms/common/transitions.hpp"

#include "core/data/trajectory.hpp"

namespace troupe {

void Transitions::take(const Batch& draw, size_t minibatch, size_t batch_size, Shard shard,
                       const Encoder& encoder) {
  first = shard.begin(batch_size);
  rows = shard.end(batch_size) - first;
  scale = 1 / static_cast<float>(batch_size);
  const size_t row = minibatch * batch_size + first;
  const auto point = [&]<class T>(const T*& pointer, const char* name) {
    const Array* array = draw.find(name);
    pointer = array ? array->view<T>().data() + row * array->row_bytes() / sizeof(T) : nullptr;
  };
  point(action, column::action);
  point(reward, column::reward);
  point(discount, column::discount);
  point(weight, column::weight);
  point(mask, column::mask);
  point(next_mask, column::next_mask);
  inputs.resize(rows * encoder.width());
  next_inputs.resize(inputs.size());
  encoder.encode(draw[column::observation].row(row), rows, inputs.data());
  encoder.encode(draw[column::next_observation].row(row), rows, next_inputs.data());
}

}  // namespace troupe
