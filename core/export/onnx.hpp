#pragma once

#include "core/export/policy_file.hpp"

namespace troupe {

/// An ONNX file that gives the policy's greedy actions. Throws `UsageError` for a custom model.
std::string to_onnx(const ExportedPolicy& policy);

}  // namespace troupe
