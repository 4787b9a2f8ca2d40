// Serialisation, and the relay on the scheduler that a test steps through by hand.

#include <limits>

#include <caf/all.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <troupe/actors.hpp>

#include "actors/message_types.hpp"
#include "actors/protocols/all.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Stage {
  struct Testing : caf::actor_system_config {
    Testing() {
      set("scheduler.policy", caf::atom("testing"));
      register_messages(*this);
    }
  } config;
  caf::actor_system system{config};

  void run() { dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler()).run(); }
};

const std::vector<double> awkward{NAN, infinity, -infinity, std::numeric_limits<double>::denorm_min(), -0.0};

/// Fills every field of any message, with awkward values wherever there are floats.
struct Filler {
  int count = 0;

  template <class T>
  void operator()(T& value) {
    if constexpr (HasFields<T>) {
      std::apply([this](auto&... fields) { ((*this)(fields), ...); }, value.fields());
    } else if constexpr (std::is_same_v<T, double>) {
      value = awkward[static_cast<size_t>(count++) % awkward.size()];
    } else if constexpr (std::is_same_v<T, Array>) {
      value = Array::of(Floats{NAN, INFINITY, -INFINITY, 1e-44F, static_cast<float>(count++)});
    } else if constexpr (std::is_same_v<T, caf::message>) {
      value = caf::make_message(Ping{7});
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = fmt::format("é{}", count++);
    } else if constexpr (std::is_same_v<T, std::map<std::string, double>>) {
      (*this)(value["key"]);
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(1);
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(5'000'000'000 + count++);
    } else if constexpr (requires { value.resize(2); }) {
      value.resize(2);
      for (auto& item : value) (*this)(item);
    }
  }
};

/// Every field's bits, written without the serialiser.
template <class T>
std::string bits(T& value) {
  std::string text;
  if constexpr (HasFields<T>) {
    std::apply([&](auto&... fields) { ((text += bits(fields) + ";"), ...); }, value.fields());
  } else if constexpr (std::is_same_v<T, Array>) {
    text = fmt::format("{} {} {}", name_of(value.type()), fmt::join(value.shape(), ","),
                       fmt::join(value.bytes(), ","));
  } else if constexpr (std::is_same_v<T, caf::message>) {
    text = bits(value.template get_mutable_as<Ping>(0));
  } else if constexpr (std::is_same_v<T, std::string>) {
    text = value;
  } else if constexpr (std::is_same_v<T, std::map<std::string, double>>) {
    for (auto& [key, number] : value) text += key + bits(number);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    text = fmt::format("{}", fmt::join(std::as_bytes(std::span(&value, 1)), ","));
  } else if constexpr (requires { value.resize(2); }) {
    for (auto& item : value) text += bits(item) + "|";
  }
  return text;
}

template <class Message>
void round_trip(caf::actor_system& system) {
  INFO(std::string(typeid(Message).name()));
  static_assert(HasFields<Message> || std::is_empty_v<Message>);
  if constexpr (HasFields<Message>) {
    Message sent;
    Filler{}(sent);
    std::vector<char> bytes;
    REQUIRE(!caf::binary_serializer(system, bytes)(sent));
    Message received;
    REQUIRE(!caf::binary_deserializer(system, bytes)(received));
    CHECK(bits(received) == bits(sent));

    // Every cut is refused, and no damaged length is believed.
    size_t accepted = 0;
    for (size_t size = 0; size < bytes.size(); ++size) {
      Message partial;
      accepted += caf::binary_deserializer(system, bytes.data(), size)(partial) ? 0 : 1;
      std::vector<char> damaged = bytes;
      damaged[size] = '\x7f';
      CHECK_NOTHROW(static_cast<void>(caf::binary_deserializer(system, damaged)(partial)));
    }
    CHECK(accepted == 0);
  }
}

TEST_CASE("every message of every protocol survives serialisation, NaN and infinity included") {
  Stage stage;
  for_each_message_type([&]<class T>(std::type_identity<T>) { round_trip<T>(stage.system); });
}

/// Fills every field at random: lists of any length, arrays of any type and rank, numbers of any bits.
struct RandomFiller {
  Rng rng;

  void scramble(std::span<std::byte> bytes) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(rng.next());
  }

  template <class T>
  void operator()(T& value) {
    if constexpr (HasFields<T>) {
      std::apply([this](auto&... fields) { ((*this)(fields), ...); }, value.fields());
    } else if constexpr (std::is_same_v<T, Array>) {
      Shape shape(rng.below(4));
      for (size_t& size : shape) size = rng.below(4);
      value = Array(static_cast<DType>(rng.below(5)), shape);
      scramble(value.edit_bytes());
    } else if constexpr (std::is_same_v<T, caf::message>) {
      value = caf::make_message(Ping{7});
    } else if constexpr (std::is_same_v<T, std::map<std::string, double>>) {
      for (size_t i = rng.below(4); i > 0; --i) (*this)(value[std::to_string(rng.next())]);
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(rng.below(2));
    } else if constexpr (std::is_arithmetic_v<T>) {
      scramble(std::as_writable_bytes(std::span(&value, 1)));
    } else if constexpr (requires { value.resize(2); }) {
      value.resize(rng.below(4));
      for (auto& item : value) (*this)(item);
    }
  }
};

TEST_CASE("a random message of any kind arrives bit for bit, whatever its receiver held before") {
  Stage stage;
  RandomFiller fill{Rng(1)};
  for_each_message_type([&]<class Message>(std::type_identity<Message>) {
    if constexpr (HasFields<Message>) {
      INFO(std::string(typeid(Message).name()));
      Message received;
      for (int trial = 0; trial < 20; ++trial) {
        Message sent;
        fill(sent);
        std::vector<char> bytes;
        REQUIRE(!caf::binary_serializer(stage.system, bytes)(sent));
        caf::binary_deserializer in(stage.system, bytes);
        REQUIRE(!in(received));
        REQUIRE(in.remaining() == 0);
        REQUIRE((bits(received) == bits(sent)));
      }
    }
  });
}

struct Listener {
  using Handle = WorkerActor;

  Listener(Handle::pointer /*self*/, std::vector<int64_t>* heard) : heard(heard) {}

  Handle::behavior_type make_behavior() const {
    return {[](const Ping& ping) { return answer_ping(ping); },
            [this](const Sample& sample) { heard->push_back(sample.weights.clock.updates); },
            [](const Refresh& refresh) { return Refreshed{0, refresh.weights.version}; }, [](Continue) {}};
  }

  std::vector<int64_t>* heard;
};

TEST_CASE("the relay holds credit for the weights that it names, and passes on only the newest") {
  Stage stage;
  std::vector<int64_t> heard;
  const RelayActor relay = spawn_weights_relay(stage.system);
  const WorkerActor worker = spawn_actor<Listener>(stage.system, Placement::own_thread, &heard);
  const auto publish = [&](Version version, int64_t updates) {
    caf::anon_send(relay, OfferedWeights{{version, {0, updates}, {}}});
    stage.run();
  };
  const auto grant = [&](Version version) {
    caf::anon_send(relay, Grant{{0, 0, version}, worker});
    stage.run();
  };

  grant({0, 2});
  publish({0, 1}, 10);
  CHECK(heard.empty());
  publish({0, 2}, 20);
  publish({0, 3}, 30);
  publish({0, 4}, 40);
  grant({0, 0});
  // Weights restored after a rollback have fewer updates, and still count as newer.
  publish({1, 0}, 15);
  publish({0, 5}, 50);
  grant({0, 0});
  CHECK(heard == std::vector<int64_t>{20, 40, 15});

  caf::anon_send_exit(relay, caf::exit_reason::kill);
  caf::anon_send_exit(worker, caf::exit_reason::kill);
  stage.run();
}

TEST_CASE("a slow relay has one version on its way, and then skips to the newest") {
  Stage stage;
  const caf::scoped_actor slow(stage.system);
  const Spec spec = make_spec(noise(1, Space::discrete(2)), {"algorithm.name=impala"});
  const auto sink = stage.system.spawn(
      [](caf::event_based_actor* self, int /*unused*/) {
        self->set_default_handler([](caf::scheduled_actor*, caf::message_view&) { return caf::message(); });
        return caf::behavior([](int) {});
      },
      0);
  const LearnerActor learner =
      spawn_learner(stage.system, {spec, {}, caf::actor_cast<CoordinatorActor>(sink)}, 0, 0);
  caf::anon_send(learner, Join{{learner}, {caf::actor_cast<ReplayActor>(sink)}});
  caf::anon_send(learner, Audience{{{5, caf::actor_cast<WeightsReceiver>(caf::actor(slow))}}});
  const auto offered_steps = [&] {
    stage.run();
    std::vector<int64_t> steps;
    while (slow->has_next_message())
      slow->receive([&](const OfferedWeights& offer) { steps.push_back(offer.weights.clock.env_steps); });
    return steps;
  };
  for (int i = 0; i < 10; ++i) caf::anon_send(learner, Draw{.new_env_steps = 1, .publish = true});
  CHECK(offered_steps() == std::vector<int64_t>{0});
  caf::anon_send(learner, WeightsTaken{5});
  CHECK(offered_steps() == std::vector<int64_t>{10});
  caf::anon_send(learner, WeightsTaken{5});
  CHECK(offered_steps().empty());

  caf::anon_send_exit(learner, caf::exit_reason::kill);
  caf::anon_send_exit(sink, caf::exit_reason::kill);
  stage.run();
}

}  // namespace
}  // namespace troupe::test
