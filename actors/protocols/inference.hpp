#pragma once

// These messages never leave their node. Their buffers are moved there and back, and not copied.

#include "actors/protocols/sampling.hpp"
#include "core/rollout/question.hpp"

namespace troupe {

struct Answered {
  Question question;
};

using Asker = caf::typed_actor<Takes<Answered>>;

/// A worker has at most two under way, which bounds the queue.
struct Ask {
  Question question;
  Asker asker;
};

using InferenceActor = SupervisedActor::extend<Takes<Ask>, Takes<Continue>>;

/// What its failures are reported under.
constexpr const char* inference_actor_name = "central inference";

}  // namespace troupe

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::Ask)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::Answered)
