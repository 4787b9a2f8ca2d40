#pragma once

// Hooks into a run: `Callbacks` and `register_callbacks`.

#include "core/data/trajectory.hpp"
#include "core/learning/callbacks.hpp"
