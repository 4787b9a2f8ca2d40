#include <atomic>
#include <mutex>

#include "deploy/inference/served_policy.hpp"
#include "troupe/inference.hpp"

namespace troupe::inference {
namespace {

std::shared_ptr<const ServedPolicy> load(const fs::path& file) {
  ExportedPolicy exported = ExportedPolicy::read(file);
  try {
    return std::make_shared<const ServedPolicy>(std::move(exported));
  } catch (const Error& error) {
    fail("cannot serve the policy {}: {}", file.string(), error.what());
  }
}

/// A policy, and one caller's room to run it.
struct Seat {
  Seat(std::shared_ptr<const ServedPolicy> served, size_t rows) : policy(std::move(served)) {
    policy->make_room(scratch, rows);
  }

  std::shared_ptr<const ServedPolicy> policy;
  ServedPolicy::Scratch scratch;
};

/// Whoever swaps a policy in makes each caller's seat for it, so that no call waits for that or allocates.
struct Mailbox {
  size_t most_rows = 1;
  std::atomic<bool> has_newer = false;
  std::mutex mutex;
  std::unique_ptr<Seat> seat;  ///< The newer one, or else the one that the caller has left.
};

}  // namespace

struct Server::Shared {
  AgentSpec agent;
  size_t state_size = 0;
  std::mutex mutex;
  std::shared_ptr<const ServedPolicy> policy;
  std::vector<std::weak_ptr<Mailbox>> mailboxes;
  uint64_t callers = 0;  ///< So far.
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
  for (const std::weak_ptr<Mailbox>& weak : shared_->mailboxes) {
    const std::shared_ptr<Mailbox> mailbox = weak.lock();
    if (!mailbox) continue;
    auto seat = std::make_unique<Seat>(shared_->policy, mailbox->most_rows);
    const std::scoped_lock delivering(mailbox->mutex);
    mailbox->seat.swap(seat);
    mailbox->has_newer = true;
  }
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

size_t Server::output_size(std::string_view name) const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->policy->result_size(name);
}

bool Server::takes_images() const {
  return shared_->agent.observation.kind() == Space::Kind::image;
}

struct Caller::Workspace {
  void act(ServedPolicy::Request request) {
    if (mailbox->has_newer) {
      const std::scoped_lock lock(mailbox->mutex);
      seat.swap(mailbox->seat);
      mailbox->has_newer = false;
    }
    request.rng = &rng;
    seat->policy->act(request, seat->scratch);
  }

  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  std::unique_ptr<Seat> seat;
  Rng rng{0};
};

Caller::Caller(const Server& server, size_t most_rows) : workspace_(std::make_unique<Workspace>()) {
  Server::Shared& shared = *server.shared_;
  const std::scoped_lock lock(shared.mutex);
  workspace_->seat = std::make_unique<Seat>(shared.policy, most_rows);
  workspace_->mailbox->most_rows = most_rows;
  std::erase_if(shared.mailboxes, [](const std::weak_ptr<Mailbox>& mailbox) { return mailbox.expired(); });
  shared.mailboxes.push_back(workspace_->mailbox);
  seed(shared.callers++);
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

void Caller::compute(std::string_view name, std::span<const float> observations, std::span<float> results,
                     std::span<const uint8_t> masks, std::span<float> states) {
  workspace_->act({std::as_bytes(observations), DType::f32, results, masks, states, name});
}

void Caller::compute_on_images(std::string_view name, std::span<const uint8_t> images,
                               std::span<float> results, std::span<const uint8_t> masks,
                               std::span<float> states) {
  workspace_->act({std::as_bytes(images), DType::u8, results, masks, states, name});
}

void Caller::seed(uint64_t seed) {
  workspace_->rng = Rng(seed);
}

}  // namespace troupe::inference
