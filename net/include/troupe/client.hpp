#pragma once

// For a simulator that connects to a trainer. Link `Troupe::client`, which needs neither libtorch nor CAF.
// docs/simulators.md describes the protocol.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace troupe::client {

/// The trainer cannot be reached, or has gone. A new client may succeed.
class ConnectionLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The trainer will not take this client or its last request, and has closed the connection.
class Refused : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Spaces as JSON. Other kinds are written by hand.
std::string box(std::span<const float> low, std::span<const float> high);
std::string box(size_t size);
std::string discrete(size_t choices);

/// Bytes to and from the trainer. Each call throws `ConnectionLost` once it has gone.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void send(std::string_view bytes) = 0;
  /// Waits for some, and returns how many it wrote.
  virtual size_t receive_some(std::span<char> into) = 0;
};

using Encryption =
    std::function<std::unique_ptr<Stream>(std::unique_ptr<Stream> plain, const std::string& host)>;

/// For a trainer with `env.tls`. Its certificate must name the address's host, and come from an authority in
/// this file, or without one from the system's. Only this needs libssl.
Encryption tls(const std::string& authority_file = "");

struct Options {
  std::string address = "127.0.0.1:7010";
  std::string observation_space;
  std::string action_space;
  bool masked = false;
  std::string secret;           ///< `TROUPE_SECRET` if it is empty.
  double connect_seconds = 30;  ///< How long it keeps trying.
  std::string kind = {};        ///< One of `env.kinds`. It is needed only where two have the same spaces.
  Encryption encryption = {};
};

/// Floats, or an image's bytes; and for masked actions, a flag for each choice.
struct Observation {
  Observation(std::span<const float> values, std::span<const uint8_t> allowed = {})
      : bytes(std::as_bytes(values)), mask(allowed) {}
  Observation(std::span<const uint8_t> pixels, std::span<const uint8_t> allowed = {})
      : bytes(std::as_bytes(pixels)), mask(allowed) {}

  std::span<const std::byte> bytes;
  std::span<const uint8_t> mask;
};

enum class Ending : uint8_t {
  terminated,  ///< Nothing more can be earned.
  truncated,   ///< It was stopped, as by a time limit.
};

/// One connection, for one thread. Report at most one event for each episode, and then `exchange`.
/// Episodes that are open when it is destroyed or lost are truncated.
class Simulator {
 public:
  struct Action {
    uint64_t episode;
    std::span<const float> values;  ///< In the simulator's units; a choice is its index.
  };

  explicit Simulator(const Options& options);

  /// `episode` is any number that none of this client's open episodes has.
  void start(uint64_t episode, const Observation& first);
  void step(uint64_t episode, float reward, const Observation& next);
  void end(uint64_t episode, float reward, const Observation& last, Ending ending);

  /// An action for each `start` and `step`, in their order, which lasts until the next call. It blocks
  /// while the learner has all the steps that it can take.
  std::span<const Action> exchange();

 private:
  std::string receive(size_t count) const;
  void prove(const std::string& secret) const;
  std::string ask(std::string_view request) const;
  void add(uint64_t episode, uint32_t kind, float reward, const Observation& observation);

  std::unique_ptr<Stream> stream_;
  uint32_t observation_bytes_ = 0;
  uint32_t mask_bytes_ = 0;
  uint32_t action_size_ = 0;
  std::string request_;
  std::vector<uint64_t> asking_;
  std::vector<float> values_;
  std::vector<Action> actions_;
};

}  // namespace troupe::client
