// Which nodes and devices a run's actors are on.

#include <algorithm>

#include "core/backends/torch_module.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {
namespace {

constexpr const char* unused_device =
    "\"workers.device\" has an effect only with workers.inference = \"central\", or where workers compute "
    "gradients; remove it, or set that too";

/// Refuses a setting of one node, where the node gives it or else where all take it from.
[[noreturn]] void refuse_on(const Config& config, const NodeEntry& node, const std::string& key,
                            const std::string& text) {
  const std::string where =
      config.nodes.clustered() ? fmt::format("on the node {}, ", in_quotes(node.name)) : "";
  const auto own = node.own.origins.find(key);
  if (own != node.own.origins.end()) fail<UsageError>("{}: {}{}", own->second, where, text);
  config.refuse(key, "{}{}", where, text);
}

void check_device_count(const Config& config, const NodeEntry& node) {
  const NodePlan own(config, node);
  const size_t devices = own.learner_devices.size();
  if (own.learners == 0 || devices == 1 || devices == own.learners) return;
  refuse_on(config, node, "learners.device",
            fmt::format("\"learners.device\" lists {} devices for {} learners", devices, own.learners));
}

/// The node of a learner, and its number there.
std::pair<const NodeEntry&, size_t> locate_learner(const Config& config, size_t rank) {
  rank %= config.total_learners();
  auto node = config.nodes.listed().begin();
  for (; rank >= NodePlan(config, *node).learners; ++node) rank -= NodePlan(config, *node).learners;
  return {*node, rank};
}

}  // namespace

NodePlan RunSpec::on(const NodeEntry& node) const {
  NodePlan own(*config_, node);
  if (!plan.samples()) own.workers = 0;
  return own;
}

std::string RunSpec::learner_node(size_t rank) const {
  return locate_learner(*config_, rank).first.name;
}

std::string RunSpec::shard_node(size_t index) const {
  const std::vector<std::string> nodes = config_->nodes.with(Role::replay);
  return nodes[index % nodes.size()];
}

std::string RunSpec::device(size_t rank) const {
  const auto [node, number] = locate_learner(*config_, rank);
  return on(node).learner_device(number);
}

void RunSpec::set_up_device(const std::string& device) const {
  if (device != "cpu" && policies[0].device_backend == Backend::torch && graph::has_torch_module())
    graph::torch_module().use(config_->cuda);
}

void RunSpec::check_devices() const {
  check_devices(locate_learner(*config_, 0).first);
}

void RunSpec::check_devices(const NodeEntry& node) const {
  const auto check = [&](const std::string& device, const std::string& key, const std::string& user) {
    const Backend backend = policies[0].backend_on(device);
    if (device != "cpu" && backend == Backend::torch && config_->cuda.is_bf16())
      config_->refuse(
          "cuda.precision",
          "libtorch has only float32 here; set cuda.precision to \"float32\", or model.backend to \"cuda\"");
    try {
      algorithm().check_device(device, backend);
    } catch (const Error& error) {
      refuse_on(*config_, node, key,
                fmt::format("{} cannot use {}: {}", user, in_quotes(device), error.what()));
    }
  };
  check_device_count(*config_, node);
  const NodePlan own = on(node);
  for (size_t i = 0; i < own.learners; ++i)
    check(own.learner_device(i), "learners.device", fmt::format("learner {}", i));
  if (uses_worker_device(own)) check(own.worker_device, "workers.device", "the workers");
}

bool RunSpec::uses_worker_device(const NodePlan& node) const {
  return node.central_inference || (node.workers > 0 && plan.worker_gradients);
}

void RunSpec::check_placement() const {
  const Config& config = *config_;
  std::vector<NodeEntry> nodes = config.nodes.listed();
  if (config.nodes.clustered()) nodes.push_back(config.nodes["any that is not listed"]);
  // As a cluster's checkpoint does when it is opened. The common settings may then rest on a node's own.
  const bool ignores_nodes = config.lists_nodes() && !config.nodes.clustered();
  bool common_device_is_used = ignores_nodes, any_device_is_used = ignores_nodes;
  for (const NodeEntry& node : nodes) {
    const NodePlan own = on(node);
    const auto refuse = [&](const char* key, const std::string& text) { refuse_on(config, node, key, text); };
    if (!ignores_nodes) check_device_count(config, node);
    if (own.central_inference && !plan.samples())
      refuse("workers.inference", "an offline run has no workers; remove \"workers.inference\"");

    const bool uses_device = uses_worker_device(own) && own.worker_device != "cpu";
    const bool inherits = node.own.worker_device.empty();
    common_device_is_used = common_device_is_used || (uses_device && inherits);
    if (!inherits && own.worker_device != "cpu" && !uses_device) refuse("workers.device", unused_device);
    const bool learns_on_device =
        own.learners > 0 && std::ranges::count(own.learner_devices, "cpu") != std::ssize(own.learner_devices);
    any_device_is_used = any_device_is_used || uses_device || learns_on_device;
    if ((uses_device || learns_on_device) && config.model.backend == "fused" &&
        config.given("model.backend")) {
      config.refuse(
          "model.backend",
          R"(the fused path runs only on a CPU; set {}.device to "cpu", or model.backend to "auto")",
          learns_on_device ? "learners" : "workers");
    }
  }
  if (config.model.backend == "cuda" && !any_device_is_used) {
    config.refuse(
        "model.backend",
        R"(the CUDA backend runs only on a GPU, and learners.device is "cpu"; set that to "cuda", or model.backend to "auto")");
  }
  if (config.workers.device != "cpu" && !common_device_is_used)
    config.refuse("workers.device", "{}", unused_device);
  if (config.cuda.benchmark && config.cuda.deterministic) {
    config.refuse(
        "cuda.benchmark",
        "cuDNN's benchmark may choose other kernels in another run; set cuda.deterministic = false too");
  }
}

}  // namespace troupe
