#pragma once

// Your own layers on libtorch: `CustomModel`, `TorchModel` and `register_model`. Link `Troupe::torch` too.

#include "algorithms/torch/torch_model.hpp"
