// Two actor systems in this process, joined by a socket pair.

#include <future>

#include <caf/all.hpp>
#include <sys/socket.h>
#include <troupe/actors.hpp>
#include <unistd.h>

#include "actors/protocols/coordination.hpp"
#include "core/run/changes.hpp"
#include "core/support/process.hpp"
#include "net/cluster/agreement.hpp"
#include "net/cluster/linked_system.hpp"
#include "net/http/status_board.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

constexpr std::chrono::minutes patience{2};

struct TestNode {
  net::LinkedSystem linked{1000};
  CourierActor courier = spawn_courier(linked.system());
  caf::scoped_actor self{linked.system()};

  ~TestNode() { caf::anon_send_exit(courier, caf::exit_reason::kill); }
};

Weights weights_of(size_t count, int64_t publication) {
  Weights weights{{0, publication}, {}, {Batch(), Batch()}};
  Rng rng(count);
  for (Batch& policy : weights.policies) {
    for (float& x : policy.add<float>("parameters", {count})) x = rng.normal();
    policy.add("filter/count", Array::scalar(NAN));
  }
  return weights;
}

TEST_CASE("a large message arrives whole and in order, and a plain one gets past it") {
  TestNode near;
  TestNode far;
  // CAF's own names for two systems on one machine differ only in their last bytes.
  CHECK(to_string(near.linked.system().node()).substr(0, 16) !=
        to_string(far.linked.system().node()).substr(0, 16));
  auto [one, other] = Descriptor::socket_pair();
  const Descriptor tap(::dup(one.get()));
  // The far side publishes this test's own actor in place of its host.
  far.linked.accept(other.release(), caf::actor_cast<NodeManagerActor>(caf::actor(far.self)));
  const auto receiver = caf::actor_cast<caf::actor>(near.linked.connect(one.release()));
  const auto too_late = caf::after(patience) >> [] { FAIL("nothing came"); };
  near.self->send(receiver, Greet{near.courier});
  far.self->receive(
      [&](const Greet& greet) {
        far.self->send(far.courier, Meet{greet.courier});
        return Meet{far.courier};
      },
      too_late);
  near.self->receive([&](const Meet& meet) { near.self->send(near.courier, meet); }, too_late);

  // Nothing is acknowledged while the far courier's thread is held.
  std::promise<void> release;
  std::promise<void> held;
  far.linked.system().spawn([&](int /*unused*/) { held.set_value(), release.get_future().wait(); }, 0);
  held.get_future().wait();
  const std::vector<Weights> sent{weights_of(3 * piece_bytes + 5, 1), weights_of(3, 2),
                                  weights_of(piece_bytes / 4, 3)};
  const size_t heap_before = heap_bytes();
  for (const Weights& weights : sent) post(near.self.ptr(), near.courier, receiver, weights);
  near.self->request(near.courier, patience, Meet{})
      .receive([] {}, [](const caf::error&) { FAIL("no courier"); });
  near.self->send(receiver, Ping{7});
  far.self->receive([](const Ping& ping) { CHECK(ping.child == 7); },
                    [](const Weights&) { FAIL("it came whole"); }, too_late);
  CHECK(heap_bytes() < heap_before + 4 * pieces_in_flight * piece_bytes);

  release.set_value();
  for (const Weights& expected : sent) {
    far.self->receive(
        [&](const Weights& weights) {
          CHECK((weights.version == expected.version));
          CHECK((weights.policies == expected.policies));
        },
        too_late);
  }
  ::shutdown(tap.get(), SHUT_RDWR);
}

TEST_CASE("nodes must agree on what they compute, and on nothing that is one machine's own") {
  const auto spec = [](const Settings& more) {
    auto config =
        Config::parse("[[nodes]]\nname = 'a'\naddress = 'a:1'\nroles = ['coordinator', 'learner']", "c.toml",
                      Settings{"env.id=CartPole-v1", "algorithm.name=dqn", "model.backend=torch"} + more);
    config->spread();
    return RunSpec::resolve(std::move(config));
  };
  const auto differences = [&](const Settings& more) {
    const Spec head = spec({}), other = net::with_offered(spec(more), net::offered_settings(*head));
    return net::differences("a", net::shared_settings(*head), "b", net::shared_settings(*other));
  };
  CHECK(differences({"learners.device=cuda", "learners.threads=4", "stop.env_steps=5", "cluster.tls=x",
                     "nodes=[{name='a', address='b:2', roles=['learner', 'replay', 'coordinator']}]"}) == "");
  CHECK(differences({"stop.updates=5", "seed=2"}) ==
        "seed is 1 on a and 2 on b; stop.updates is not set on a and 5 on b");
  CHECK_HAS(differences({"nodes=[{name='a', address='a:1', roles=['learner', 'worker', 'coordinator']}]"}),
            "the roles of a is [coordinator, learner, replay] on a and [coordinator, learner, replay, "
            "worker] on b");

  const Spec head = with_changes(spec({"algorithm.gamma=0.9"}), Settings{"algorithm.gamma=0.5"});
  CHECK(net::shared_settings(*net::with_offered(spec({"algorithm.gamma=0.9"}), net::offered_settings(*head)))
            .at("algorithm.gamma") == "0.5");

  const Spec particular =
      spec({"algorithm.gamma=0.9", "seed=7", "model.hidden=[8]", "env.time_limit=50", "evaluation.episodes=3",
            "policies.only.agents=['*']", "policies.only.algorithm.learning_rate=0.01"});
  const Spec plain = net::with_offered(spec({}), net::offered_settings(*particular));
  CHECK(net::differences("a", net::shared_settings(*particular), "b", net::shared_settings(*plain)) == "");
  CHECK(plain->config(0).text_of("algorithm.learning_rate") == "0.01");

  // A release that lacks an option works with one that leaves it alone.
  const auto beside_an_older = [&](const Settings& more) {
    const net::SharedSettings newer = net::shared_settings(*spec(more));
    net::SharedSettings older = newer;
    older.erase("env.clip_rewards");
    older["(known)"] = "";
    return net::differences("a", newer, "b", older);
  };
  CHECK(beside_an_older({}) == "");
  CHECK(beside_an_older({"env.clip_rewards=2"}) == "env.clip_rewards is 2.0 on a and not set on b");
}

TEST_CASE("a metric's name stays text in a Prometheus label") {
  net::StatusBoard board(1);
  RunStatus status;
  status.metrics.set("a\"} 1\n\\\xff", 2);
  status.metrics.set("unknown", NAN);
  board.post(status);
  const std::string text = board.page("/metrics").text;
  CHECK_HAS(text, "troupe_metric{name=\"a\\\"} 1\\n\\\\\uFFFD\"} 2\n");
  CHECK(text.find("unknown") == std::string::npos);
}

}  // namespace
}  // namespace troupe::test
