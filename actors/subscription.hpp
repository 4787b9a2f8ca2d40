#pragma once

#include "actors/protocols/subscribing.hpp"

namespace troupe {

/// Passes weights and reports to a subscriber at that one's own pace. It ends when the subscriber does.
SubscriptionActor spawn_subscription(caf::actor_system& system, const Subscriber& subscriber);

}  // namespace troupe
