#pragma once

#include <memory>

#include <troupe/env.hpp>

namespace troupe {

/// One environment, or with `copies` above 1 that many side by side as one: agent `a` of copy `i`
/// is called `a_i`, and the episode lasts until the last copy's does.
std::unique_ptr<Env> make_env(const EnvMaker& make, size_t copies);

/// Each agent observes its last `frames` observations, oldest first: one for each decision.
std::unique_ptr<Env> stack_frames(std::unique_ptr<Env> env, size_t frames, size_t action_repeat = 1);

}  // namespace troupe
