#include "core/backends/executor.hpp"

#include "core/backends/cpu/executor.hpp"
#include "core/backends/cuda_module.hpp"
#include "core/backends/torch_module.hpp"
#include "core/support/text.hpp"

namespace troupe::graph {

Source source_in(const Batch& batch, const Record::Input& input, const Space& observation) {
  const Array* array = batch.find(input.name);
  if (!array) {
    std::vector<std::string> names;
    for (const Column& column : batch.columns()) names.push_back(column.name);
    fail("the algorithm reads the column {}, and the batch has only {}", in_quotes(input.name),
         quoted_list(names));
  }
  const bool observed = input.op == Op::observation || input.op == Op::pixels;
  const size_t width = array->row_bytes() / size_of(array->type());
  const size_t expected = observed ? observation.stored_size() : input.width;
  if (width != expected) fail("the column {} has width {}, not {}", in_quotes(input.name), width, expected);
  if (input.op != Op::column && array->type() != (observed ? observation.stored_dtype() : DType::f32))
    fail("the column {} may not be of type {}", in_quotes(input.name), name_of(array->type()));
  return {array->row(0), array->type(), array->rows()};
}

std::unique_ptr<Executor> make_executor(const ExecutorSpec& spec) {
  if (spec.backend == Backend::fused) return std::make_unique<FusedExecutor>(spec);
  return spec.backend == Backend::cuda ? cuda_module().make_executor(spec)
                                       : torch_module().make_executor(spec);
}

void check_device(const std::string& name, Backend backend) {
  if (name == "cpu") return;
  backend == Backend::cuda ? cuda_module().check_device(name) : torch_module().check_device(name);
}

const kernels::Matrix* Program::noise_for(const Feed& feed) {
  if (!feed.noise_key) return feed.noise;
  return noise.draw(feed.rows, [&](size_t i) { return feed.stream(i); });
}

}  // namespace troupe::graph
