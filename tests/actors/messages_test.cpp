// Serialisation, and the relay on the scheduler that a test steps through by hand.

#include <limits>

#include <caf/binary_serializer.hpp>
#include <caf/scheduler/test_coordinator.hpp>

#include "actors/protocols/coordination.hpp"
#include "actors/protocols/evaluation.hpp"
#include "actors/weights_relay.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Stage {
  struct Testing : caf::actor_system_config {
    Testing() { set("scheduler.policy", caf::atom("testing")); }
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

template <class... In, class... Out>
void round_trip_entry(caf::actor_system& system,
                      caf::typed_mpi<caf::detail::type_list<In...>, caf::output_tuple<Out...>> /*entry*/) {
  (round_trip<In>(system), ...);
  (round_trip<std::conditional_t<std::is_void_v<Out>, Continue, Out>>(system), ...);
}

template <class... Entries>
void round_trip_protocol(caf::actor_system& system, const caf::typed_actor<Entries...>& /*protocol*/) {
  (round_trip_entry(system, Entries()), ...);
}

TEST_CASE("every message of every protocol survives serialisation, NaN and infinity included") {
  Stage stage;
  round_trip_protocol(stage.system, CoordinatorActor());
  round_trip_protocol(stage.system, WorkerActor());
  round_trip_protocol(stage.system, GradientActor());
  round_trip_protocol(stage.system, RelayActor());
  round_trip_protocol(stage.system, ReplayActor());
  round_trip_protocol(stage.system, LearnerActor());
  round_trip_protocol(stage.system, EvaluatorActor());
  round_trip_protocol(stage.system, WriterActor());
}

struct Listener {
  using Handle = WorkerActor;

  Listener(Handle::pointer /*self*/, std::vector<int64_t>* heard) : heard(heard) {}

  Handle::behavior_type make_behavior() const {
    return {[](const Ping& ping) { return answer_ping(ping); },
            [this](const Sample& sample) { heard->push_back(sample.weights.clock.updates); },
            [](Continue) {}};
  }

  std::vector<int64_t>* heard;
};

TEST_CASE("the relay holds credit for the weights that it names, and passes on only the newest") {
  Stage stage;
  std::vector<int64_t> heard;
  const RelayActor relay = spawn_weights_relay(stage.system);
  const WorkerActor worker = spawn_actor<Listener>(stage.system, Placement::own_thread, &heard);
  const auto publish = [&](Version version, int64_t updates) {
    caf::anon_send(relay, Weights{version, {0, updates}, {}});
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

}  // namespace
}  // namespace troupe::test
