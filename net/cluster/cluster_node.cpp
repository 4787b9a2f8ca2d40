#include <thread>

#include <troupe/node.hpp>

#include "actors/embedding/steering.hpp"
#include "net/cluster/node.hpp"

namespace troupe {
namespace {

std::shared_ptr<net::Node> make_node(const std::shared_ptr<const RunSpec>& given, const std::string& name,
                                     const Trainer::Options& options) {
  if (options.system || options.threads > 0)
    fail<UsageError>(
        "a cluster's node has actor systems and threads of its own; give neither `system` nor `threads`");
  Nodes::check_name(name, "the node's name");
  std::unique_ptr<Config> config = given->config().copy();
  config->spread();
  const auto secret = net::Secret::find(config->cluster.secret_file, {});
  if (!secret)
    fail<UsageError>("the nodes of a cluster share a secret: set {} or cluster.secret_file",
                     net::Secret::variable);
  if (config->nodes[name].has(Role::coordinator) && options.folder.empty())
    fail<UsageError>("the coordinator's node needs a folder");
  // An adapter checks itself against the nodes when it makes its environment.
  const auto spec = config->env.is_external() ? RunSpec::resolve(std::move(config))
                                              : RunSpec::revise(given, std::move(config));
  return std::make_shared<net::Node>(spec, spec->config().nodes[name], *secret, options);
}

/// Unlike the command, it has no supervisor to start it again, so it outlasts hung threads, long absences and
/// a run that fails.
Result take_part(net::Node& node, const std::atomic<bool>& interrupted) {
  while (true) {
    try {
      const net::Node::Outcome outcome = node.run();
      if (outcome.result) return *outcome.result;
      if (!outcome.failure.empty()) {
        node.steering().log()(Severity::warning, outcome.failure + "; this node waits for it to be resumed");
        std::this_thread::sleep_for(std::chrono::seconds(1));
        continue;
      }
      if (!outcome.needs_new_process) return {{}, interrupted ? "signal" : "coordinator", "", ""};
    } catch (const net::OutOfPatience&) {
      node.steering().log()(Severity::warning, "the cluster is still away; this node keeps trying");
    } catch (const std::exception& error) {
      node.steering().log()(Severity::warning, error.what());
      return {{}, "error", "", error.what()};
    }
  }
}

class NodeRuntime final : public TrainerRuntime {
 public:
  NodeRuntime(const std::shared_ptr<const RunSpec>& spec, const std::string& name,
              const Trainer::Options& options)
      : node_(make_node(spec, name, options)), leader_([node = node_, interrupted = interrupted_] {
          node->steering().end(take_part(*node, *interrupted));
        }) {}
  NodeRuntime(const NodeRuntime&) = delete;
  ~NodeRuntime() override { steering().result(0) ? leader_.join() : leader_.detach(); }

  Steering& steering() const override { return node_->steering(); }

  void interrupt() override {
    *interrupted_ = true;
    node_->interrupt();
  }

 private:
  std::shared_ptr<net::Node> node_;
  std::shared_ptr<std::atomic<bool>> interrupted_ = std::make_shared<std::atomic<bool>>(false);
  std::thread leader_;
};

}  // namespace

ClusterNode::ClusterNode(const std::shared_ptr<const RunSpec>& spec, const std::string& name,
                         const Options& options)
    : Trainer(std::make_unique<NodeRuntime>(spec, name, options)) {}

}  // namespace troupe
