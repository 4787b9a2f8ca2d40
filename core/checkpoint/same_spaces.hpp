#pragma once

// Weights may fit other spaces than they were trained in, and mean something else there. Each of these throws
// `Error`, naming both.

#include <troupe/env.hpp>

namespace troupe {

/// The bounds of the action, and the names, order and shapes of the parts of both spaces.
void check_same_meanings(const AgentSpec& own, const AgentSpec& saved);

/// What a run has chosen to scale its pixels and actions by.
void check_same_scales(const AgentSpec& own, const AgentSpec& saved);

/// The meanings of every agent in a checkpoint's `spaces`.
void check_same_spaces(const EnvSpec& env, const std::string& saved_spaces);

}  // namespace troupe
