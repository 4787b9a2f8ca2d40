// The one file that uses the internals of CAF 0.17's network layer.

#include "net/cluster/linked_system.hpp"

#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/scoped_actor.hpp>
#include <unistd.h>

#include "actors/message_types.hpp"
#include "net/secret.hpp"

namespace troupe::net {
namespace {

/// Stands for a port, under which a host is published.
constexpr uint16_t key = 1;

/// CAF names a node after its network cards and its process id. Containers repeat both, and the handles
/// of a node that has died would then lead to the actors of its successor.
class RandomNodeId final : public caf::actor_system::module {
 public:
  explicit RandomNodeId(caf::actor_system& system) : system_(system) {}

  void init(caf::actor_system_config& /*config*/) override {
    caf::node_id::default_data::host_id_type host{};
    fill_at_random(host);
    const_cast<caf::node_id&>(system_.node()) = caf::make_node_id(static_cast<uint32_t>(::getpid()), host);
  }

  /// Modules start in this order, so it follows the middleman, which sets the name first.
  id_t id() const override { return network_manager; }
  void start() override {}
  void stop() override {}
  void* subtype_ptr() override { return this; }

 private:
  caf::actor_system& system_;
};

caf::actor broker_of(caf::actor_system& system) {
  return system.middleman().named_broker<caf::io::basp_broker>(caf::atom("BASP"));
}

}  // namespace

LinkedSystem::Settings::Settings(double timeout_seconds) {
  configure_scheduler(*this);
  register_messages(*this);
  load<caf::io::middleman>();
  module_factories.emplace_back([](caf::actor_system& system) { return new RandomNodeId(system); });
  // Otherwise messages are decoded on the scheduler, and wait whenever it is busy.
  set("middleman.workers", 0);
  set("middleman.attach-utility-actors", true);
  set("middleman.heartbeat-interval", caf::timespan(std::llround(1e9 * timeout_seconds / 8)));
  set("middleman.connection-timeout", caf::timespan(0));
}

LinkedSystem::LinkedSystem(double timeout_seconds) : settings_(timeout_seconds) {}

void LinkedSystem::accept(int descriptor, const NodeManagerActor& host) {
  caf::anon_send(broker_of(system_), caf::publish_atom::value,
                 system_.middleman().backend().new_scribe(descriptor), key,
                 caf::actor_cast<caf::strong_actor_ptr>(host), std::set<std::string>());
}

NodeManagerActor LinkedSystem::connect(int descriptor) {
  NodeManagerActor host;
  std::string problem = "it has no host";
  const caf::scoped_actor self(system_);
  self->request(broker_of(system_), std::chrono::seconds(10), caf::connect_atom::value,
                system_.middleman().backend().new_scribe(descriptor), key)
      .receive([&](const caf::node_id&, const caf::strong_actor_ptr& actor,
                   const std::set<std::string>&) { host = caf::actor_cast<NodeManagerActor>(actor); },
               [&](const caf::error& error) { problem = system_.render(error); });
  if (!host) fail("the link broke as it was opened: {}", problem);
  return host;
}

}  // namespace troupe::net
