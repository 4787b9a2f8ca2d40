#pragma once

#include "actors/protocols/coordination.hpp"
#include "actors/protocols/evaluation.hpp"

namespace troupe {
namespace detail {

template <class Visit, class... In, class... Out>
void visit_entry(Visit& visit, caf::typed_mpi<caf::detail::type_list<In...>, caf::output_tuple<Out...>>) {
  (visit(std::type_identity<In>()), ...);
  (visit(std::type_identity<std::conditional_t<std::is_void_v<Out>, Continue, Out>>()), ...);
}

template <class Visit, class... Entries>
void visit_protocol(Visit& visit, std::type_identity<caf::typed_actor<Entries...>>) {
  (visit_entry(visit, Entries()), ...);
}

template <class... Protocols, class Visit>
void visit_protocols(Visit& visit) {
  (visit_protocol(visit, std::type_identity<Protocols>()), ...);
}

}  // namespace detail

/// Calls `visit(std::type_identity<Message>())` for every message of every protocol, some more than once.
template <class Visit>
void for_each_message_type(Visit visit) {
  detail::visit_protocols<CoordinatorActor, NodeManagerActor, CourierActor, WorkerActor, GradientActor,
                          RelayActor, Redirectable, RegroupableReplay, HaltableLearner, EvaluatorActor,
                          WriterActor, MirrorActor, SubscriptionActor>(visit);
}

}  // namespace troupe
