#pragma once

// Your own environment: `Env`, `Space` and `register_env`. Link `Troupe::env`, which needs neither libtorch
// nor CAF.

#include "core/envs/env.hpp"
