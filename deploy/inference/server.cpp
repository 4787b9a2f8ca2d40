#include <atomic>
#include <mutex>

#include "deploy/inference/served_policy.hpp"
#include "troupe/inference.hpp"

namespace troupe::inference {
namespace {

std::shared_ptr<const ServedPolicy> load(const fs::path& file) {
  const ExportedPolicy exported = ExportedPolicy::read(file);
  try {
    return std::make_shared<const ServedPolicy>(exported);
  } catch (const Error& error) {
    fail("cannot serve the policy {}: {}", file.string(), error.what());
  }
}

}  // namespace

/// Callers read only `swaps` until it changes.
struct Server::Shared {
  std::shared_ptr<const ServedPolicy> newest() {
    const std::scoped_lock lock(mutex);
    return policy;
  }

  AgentSpec agent;
  size_t state_size = 0;
  std::atomic<uint64_t> swaps = 0;
  std::mutex mutex;
  std::shared_ptr<const ServedPolicy> policy;
};

Server::Server(const fs::path& file) : shared_(std::make_shared<Shared>()) {
  shared_->policy = load(file);
  shared_->agent = shared_->policy->agent();
  shared_->state_size = shared_->policy->state_size();
}

Server::~Server() = default;

void Server::swap_in(const fs::path& file) {
  std::shared_ptr<const ServedPolicy> policy = load(file);
  if (policy->agent().observation.plain() != shared_->agent.observation.plain() ||
      policy->agent().action.plain() != shared_->agent.action.plain())
    fail("the policy {} has other spaces than the one that is being served", file.string());
  if (policy->state_size() != shared_->state_size)
    fail("the policy {} has another size of recurrent state than the one that is being served",
         file.string());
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

size_t Server::state_size() const {
  return shared_->state_size;
}

bool Server::takes_images() const {
  return shared_->agent.observation.kind() == Space::Kind::image;
}

struct Caller::Workspace {
  void act(const ServedPolicy::Request& request) {
    if (swaps != shared->swaps) take_newest();
    policy->act(request, scratch);
  }

  void take_newest() {
    swaps = shared->swaps;
    policy = shared->newest();
    policy->make_room(scratch, most_rows);
  }

  std::shared_ptr<Server::Shared> shared;
  size_t most_rows = 1;
  uint64_t swaps = 0;
  std::shared_ptr<const ServedPolicy> policy;
  ServedPolicy::Scratch scratch;
};

Caller::Caller(const Server& server, size_t most_rows) : workspace_(std::make_unique<Workspace>()) {
  workspace_->shared = server.shared_;
  workspace_->most_rows = most_rows;
  workspace_->take_newest();
}

Caller::~Caller() = default;

void Caller::act(std::span<const float> observations, std::span<float> actions,
                 std::span<const uint8_t> masks, std::span<float> states) {
  workspace_->act({std::as_bytes(observations), DType::f32, actions, masks, states});
}

void Caller::act_on_images(std::span<const uint8_t> images, std::span<float> actions,
                           std::span<const uint8_t> masks, std::span<float> states) {
  workspace_->act({std::as_bytes(images), DType::u8, actions, masks, states});
}

}  // namespace troupe::inference
