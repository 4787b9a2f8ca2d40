#pragma once

// For a simulator that connects to a trainer. Link `Troupe::client`, which needs neither libtorch nor CAF.
// docs/simulators.md describes the protocol.

#include <cstdint>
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

struct Options {
  std::string address = "127.0.0.1:7010";
  std::string observation_space;
  std::string action_space;
  bool masked = false;
  std::string secret;           ///< `TROUPE_SECRET` if it is empty.
  double connect_seconds = 30;  ///< How long it keeps trying.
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
  struct Socket {
    Socket(const std::string& address, double seconds);
    Socket(const Socket&) = delete;
    ~Socket();
    void send(std::string_view bytes) const;
    std::string receive(size_t count) const;
    int descriptor = -1;
  };

  void prove(const std::string& secret) const;
  std::string ask(std::string_view request) const;
  void add(uint64_t episode, uint32_t kind, float reward, const Observation& observation);

  Socket socket_;
  uint32_t observation_bytes_ = 0;
  uint32_t mask_bytes_ = 0;
  uint32_t action_size_ = 0;
  std::string request_;
  std::vector<uint64_t> asking_;
  std::vector<float> values_;
  std::vector<Action> actions_;
};

}  // namespace troupe::client
