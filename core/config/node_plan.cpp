#include "core/config/node_plan.hpp"

#include "core/config/config.hpp"

namespace troupe {
namespace {

std::string numbered(const std::string& device, size_t number) {
  return device == "cpu" || device.find(':') != std::string::npos ? device
                                                                  : fmt::format("{}:{}", device, number);
}

template <class T>
T either(const T& own, const T& common) {
  return own.empty() ? common : own;
}

size_t count_of_workers(const Config& config, const NodeEntry& node) {
  return node.own.workers && !node.own.workers->is_auto ? *node.own.workers : config.workers.count;
}

}  // namespace

NodePlan::NodePlan(const Config& config, const NodeEntry& node)
    : workers(node.has(Role::worker) ? count_of_workers(config, node) : 0),
      divides_workers(node.own.workers.value_or(config.workers.count).is_auto),
      central_inference(workers > 0 && either(node.own.inference, config.workers.inference) == "central"),
      worker_device(numbered(either(node.own.worker_device, config.workers.device), 0)),
      learners(node.has(Role::learner) ? node.own.learners.value_or(config.learners.count) : 0),
      learner_devices(either(node.own.learner_devices, config.learners.device)),
      learner_threads(node.own.learner_threads.value_or(config.learners.threads)) {}

std::string NodePlan::learner_device(size_t i) const {
  return learner_devices.size() > 1 ? learner_devices.at(i) : numbered(learner_devices.at(0), i);
}

}  // namespace troupe
