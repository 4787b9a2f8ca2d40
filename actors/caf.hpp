#pragma once

// The one place that knows how CAF 0.17 spells things. Actors are plain classes with a
// `make_behavior`, as in CAF 1.x, and `spawn_actor` puts each in a shell.

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/send.hpp>
#include <caf/serializer.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

namespace troupe {

/// A protocol entry for a message that has no answer.
template <class Message>
using Takes = caf::reacts_to<Message>;

/// A protocol entry for a message whose answer comes back to the sender as an ordinary message.
template <class Message, class Answer>
using Answers = typename caf::replies_to<Message>::template with<Answer>;

enum class Placement : unsigned char {
  shared,      ///< On the scheduler, for actors that only pass messages on.
  own_thread,  ///< For actors that compute or block.
};

namespace detail {

/// Owns an actor's state, which is made and destroyed on the actor's own thread. Whatever the state
/// throws ends the actor, with the text as the reason that its monitors are given.
template <class State>
class Shell final : public State::Handle::base {
 public:
  using Handle = typename State::Handle;
  using Make = std::function<std::unique_ptr<State>(typename Handle::pointer)>;

  Shell(caf::actor_config& config, Make make) : Handle::base(config), make_(std::move(make)) {}

  typename Handle::behavior_type make_behavior() override {
    this->set_exception_handler([](caf::scheduled_actor*, std::exception_ptr& thrown) {
      try {
        std::rethrow_exception(thrown);
      } catch (const std::bad_alloc&) {
        return caf::make_error(caf::sec::runtime_error, std::string("out of memory"));
      } catch (const std::exception& error) {
        return caf::make_error(caf::sec::runtime_error, std::string(error.what()));
      } catch (...) {
        return caf::make_error(caf::sec::runtime_error,
                               std::string("an exception that is not a std::exception"));
      }
    });
    state_ = std::exchange(make_, nullptr)(this);
    return state_->make_behavior();
  }

  void on_exit() override { state_.reset(); }

 private:
  Make make_;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Starts an actor whose state is `State(self, args...)`.
template <class State, class... Args>
typename State::Handle spawn_actor(caf::actor_system& system, Placement placement, const Args&... args) {
  using Shell = detail::Shell<State>;
  const typename Shell::Make make = [args...](typename State::Handle::pointer self) {
    return std::make_unique<State>(self, args...);
  };
  // Detached actors would escape the scheduler that tests step through by hand.
  const bool detach =
      placement == Placement::own_thread && !caf::get_or(system.config(), "troupe.pooled", false) &&
      caf::get_or(system.config(), "scheduler.policy", caf::atom("sharing")) != caf::atom("testing");
  return detach ? system.spawn<Shell, caf::detached>(make) : system.spawn<Shell>(make);
}

/// Lets a message cross the network. `add_message_type` would also compile it as a vector and a stream.
template <class Message>
void register_message(caf::actor_system_config& config) {
  config.type_names_by_rtti.emplace(typeid(Message), typeid(Message).name());
  config.value_factories_by_name.emplace(typeid(Message).name(), &caf::make_type_erased_value<Message>);
  config.value_factories_by_rtti.emplace(typeid(Message), &caf::make_type_erased_value<Message>);
}

/// Why an actor ended.
inline std::string reason_text(const caf::actor_system& system, const caf::error& reason) {
  if (reason && reason.context().match_elements<std::string>())
    return reason.context().get_as<std::string>(0);
  if (reason == caf::exit_reason::remote_link_unreachable) return "its link was lost";
  return reason ? system.render(reason) : "it quit";
}

/// One scheduler thread serves every actor that shares it. The default scheduler, which steals work,
/// spins while it is idle. With a `pool`, no actor has a thread of its own, and all take turns on that many.
inline void configure_scheduler(caf::actor_system_config& config, size_t pool = 0) {
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", std::max<size_t>(pool, 1));
  if (pool == 0) return;
  config.set("scheduler.max-throughput", 1);
  caf::put(config.content, "troupe.pooled", true);
}

}  // namespace troupe
