#pragma once

#include <string>

namespace troupe {

/// Throws `Error`, saying why, unless this libtorch on this machine has the device.
void check_torch_device(const std::string& name);

}  // namespace troupe
