#pragma once

// Serves a policy that `troupe export --format safetensors` wrote. Link `Troupe::inference`, which
// needs neither libtorch nor CAF. Every failure is a `std::runtime_error`.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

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
  /// 0 unless the policy has an LSTM.
  size_t state_size() const;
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
  /// replaced by the next. It allocates nothing, unless a larger network has been swapped in.
  void act(std::span<const float> observations, std::span<float> actions, std::span<const uint8_t> masks = {},
           std::span<float> states = {});
  /// The same for images, each as [channels, height, width].
  void act_on_images(std::span<const uint8_t> images, std::span<float> actions,
                     std::span<const uint8_t> masks = {}, std::span<float> states = {});

 private:
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace troupe::inference
