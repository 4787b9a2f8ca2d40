#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/options/options.hpp"

namespace troupe {

class Document;

struct Address {
  std::string host;
  uint16_t port = 0;

  /// `HOST:PORT` or `[IPV6]:PORT`; nothing if it is neither.
  static std::optional<Address> parse(std::string_view text);
  std::string text() const;
  bool is_loopback() const;

  bool operator==(const Address&) const = default;
};

enum class Role : uint8_t { coordinator, learner, replay, worker, evaluator };

std::string_view name_of(Role role);

/// What one of `[[nodes]]` gives in place of the settings under `[workers]` and `[learners]`.
struct NodeSettings {
  std::optional<Count> workers;
  std::string inference;
  std::string worker_device;
  std::optional<int64_t> learners;
  std::vector<std::string> learner_devices;
  std::optional<Count> learner_threads;
  std::map<std::string, std::string> origins;  ///< Where each was given, by a key such as `workers.count`.
};

/// One process of a run.
struct NodeEntry {
  std::string name;
  std::vector<Role> roles;
  std::optional<Address> address;  ///< What the others dial.
  std::optional<Address> bind;     ///< Where it listens.
  NodeSettings own = {};

  bool has(Role role) const;
  /// Whether it holds state that only a checkpoint can replace. Every other node is linked to it.
  bool is_essential() const { return has(Role::coordinator) || has(Role::learner) || has(Role::replay); }
  /// Such as `coordinator, learner`.
  std::string role_names() const;
};

/// The processes of a run: one with every role, or those of `[[nodes]]`.
class Nodes {
 public:
  static constexpr size_t limit = 1024;

  Nodes();
  /// Throws `UsageError`. A replay role that nobody has goes to the first learner's node.
  explicit Nodes(const Document& document);

  /// Throws `UsageError` unless a node may be called so.
  static void check_name(std::string_view name, std::string_view origin);

  bool clustered() const { return clustered_; }
  const std::vector<NodeEntry>& listed() const { return entries_; }
  std::vector<std::string> names() const;
  /// The names of the nodes that have a role, in the order in which they are listed.
  std::vector<std::string> with(Role role) const;
  const NodeEntry& head() const;

  bool lists(std::string_view name) const;
  /// A node that is not listed is a worker node.
  NodeEntry operator[](std::string_view name) const;
  /// With an address for the others to dial, it is a learner node instead.
  static NodeEntry unlisted(std::string_view name, const std::optional<Address>& address = {});

 private:
  std::vector<NodeEntry> entries_;
  bool clustered_ = false;
};

}  // namespace troupe
