#pragma once

// Serves a policy that `troupe export --format safetensors` wrote. Link `Troupe::inference`, which
// needs neither libtorch nor CAF. Every failure is a `std::runtime_error`.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace troupe::inference {

/// The policy that is being served. Any thread may use it.
class Server {
 public:
  explicit Server(const std::filesystem::path& file);
  ~Server();

  /// Calls that are under way finish on the old policy. It stays if the new one cannot be loaded, or has
  /// other spaces or another size of state.
  void swap_in(const std::filesystem::path& file);

  size_t observation_size() const;
  size_t action_size() const;
  /// 0 for continuous actions.
  size_t mask_size() const;
  /// 0 unless the policy is recurrent.
  size_t state_size() const;
  /// The numbers that `Caller::compute` gives for a row, or 0 if the policy has no such output.
  size_t output_size(std::string_view name) const;
  bool takes_images() const;

 private:
  friend class Caller;
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

/// One thread's way to a server, which it may outlive.
class Caller {
 public:
  /// With room for this many observations in a call.
  explicit Caller(const Server& server, size_t most_rows = 1);
  ~Caller();

  /// The greedy actions for one observation or several in a row, in the environment's units. `masks` may
  /// be empty, to allow every choice. Each row's recurrent state is 0 at the start of an episode, and is
  /// replaced by the next. It allocates nothing.
  void act(std::span<const float> observations, std::span<float> actions, std::span<const uint8_t> masks = {},
           std::span<float> states = {});
  /// The same for images, each as [channels, height, width].
  void act_on_images(std::span<const uint8_t> images, std::span<float> actions,
                     std::span<const uint8_t> masks = {}, std::span<float> states = {});

  /// Likewise for any output: `action`; `sample`, an action as it would explore; `probabilities`, `value` or
  /// `q`. Only the first two replace the states. The first call for each allocates.
  void compute(std::string_view name, std::span<const float> observations, std::span<float> results,
               std::span<const uint8_t> masks = {}, std::span<float> states = {});
  void compute_on_images(std::string_view name, std::span<const uint8_t> images, std::span<float> results,
                         std::span<const uint8_t> masks = {}, std::span<float> states = {});
  /// For `sample`. A server's callers start from 0, 1 and so on.
  void seed(uint64_t seed);

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace troupe::inference
