#include <atomic>
#include <mutex>

#include "deploy/product/inference/mlp_policy.hpp"
#include "troupe/inference.hpp"

namespace troupe::inference {
namespace {

std::shared_ptr<const MlpPolicy> load(const fs::path& file) {
  const ExportedPolicy exported = ExportedPolicy::read(file);
  try {
    return std::make_shared<const MlpPolicy>(exported);
  } catch (const Error& error) {
    fail("cannot serve the policy {}: {}", file.string(), error.what());
  }
}

}  // namespace

/// Callers read only `swaps` until it changes.
struct Server::Shared {
  std::shared_ptr<const MlpPolicy> newest() {
    const std::scoped_lock lock(mutex);
    return policy;
  }

  AgentSpec agent;
  std::atomic<uint64_t> swaps = 0;
  std::mutex mutex;
  std::shared_ptr<const MlpPolicy> policy;
};

Server::Server(const fs::path& file) : shared_(std::make_shared<Shared>()) {
  shared_->policy = load(file);
  shared_->agent = shared_->policy->agent();
}

Server::~Server() = default;

void Server::swap_in(const fs::path& file) {
  std::shared_ptr<const MlpPolicy> policy = load(file);
  if (policy->agent().observation != shared_->agent.observation ||
      policy->agent().action != shared_->agent.action)
    fail("the policy {} has other spaces than the one that is being served", file.string());
  const std::scoped_lock lock(shared_->mutex);
  shared_->policy.swap(policy);
  ++shared_->swaps;
}

size_t Server::observation_size() const {
  return shared_->agent.observation.size();
}

size_t Server::action_size() const {
  return shared_->agent.action.size();
}

size_t Server::mask_size() const {
  return shared_->agent.action.total_choices();
}

struct Caller::Workspace {
  void take_newest() {
    swaps = shared->swaps;
    policy = shared->newest();
    policy->make_room(scratch, most_rows);
  }

  std::shared_ptr<Server::Shared> shared;
  size_t most_rows = 1;
  uint64_t swaps = 0;
  std::shared_ptr<const MlpPolicy> policy;
  MlpPolicy::Scratch scratch;
};

Caller::Caller(const Server& server, size_t most_rows) : workspace_(std::make_unique<Workspace>()) {
  workspace_->shared = server.shared_;
  workspace_->most_rows = most_rows;
  workspace_->take_newest();
}

Caller::~Caller() = default;

void Caller::act(std::span<const float> observations, std::span<float> actions,
                 std::span<const uint8_t> masks) {
  if (workspace_->swaps != workspace_->shared->swaps) workspace_->take_newest();
  workspace_->policy->act(observations, actions, masks, workspace_->scratch);
}

}  // namespace troupe::inference
