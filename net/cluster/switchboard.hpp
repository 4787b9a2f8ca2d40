#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/config/nodes.hpp"
#include "core/support/log.hpp"
#include "net/secret.hpp"

namespace troupe::net {

/// Raise it with any change to the handshake or to a message.
constexpr uint32_t protocol_version = 6;

/// The other side will not have this node as it is, or the other way round.
class Refusal : public UsageError {
 public:
  using UsageError::UsageError;
};

/// What a caller says once it has proved itself.
struct Hello {
  /// `link` or `status`; and to the coordinator's node, `settings`, `config`, `environment`, `order` or
  /// `outcome`.
  std::string purpose;
  std::string from;
  std::string to;  ///< Empty for the coordinator's node, whatever it is called.
  std::map<std::string, std::string> settings = {};
  /// An order or its ticket. For a link: why the caller cannot take part, if it knows of a reason.
  std::vector<std::string> words = {};
};

struct Reply {
  enum class Verdict : uint8_t { link, answer, later, never };
  Verdict verdict = Verdict::answer;
  std::string text;
};

/// A node's port and its connections. Only those that have passed the handshake leave here, each as
/// a descriptor for the taker to close. A link that stays silent for `timeout_seconds` is cut.
class Switchboard {
 public:
  struct Operator {
    std::function<Reply(const Hello&)> decide;
    std::function<void(int descriptor)> take_link;
  };

  struct Call {
    std::string answer;
    int descriptor = -1;  ///< For a link.
  };

  /// `tls_folder` may be empty. `log` is called on the switchboard's own thread, as is the operator.
  Switchboard(Secret secret, const fs::path& tls_folder, bool encrypt, double timeout_seconds, Log log);
  ~Switchboard();

  void listen(const Address& address, Operator answering);
  /// Blocks for some seconds at most. Throws `Refusal`, or `Error` if it is worth trying again.
  Call call(const Address& address, const Hello& hello);
  void cut_links();

 private:
  class Lines;
  std::unique_ptr<Lines> lines_;
};

}  // namespace troupe::net
