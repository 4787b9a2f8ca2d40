#pragma once

#include "core/export/policy_file.hpp"

namespace troupe {

/// An ONNX file that gives the policy's greedy actions, and the results of these further records. Throws
/// `UsageError` for a custom model, or a record that it does not have.
std::string to_onnx(const ExportedPolicy& policy, std::span<const std::string> further = {});

}  // namespace troupe
