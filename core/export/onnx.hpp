#pragma once

#include "core/export/policy_file.hpp"

namespace troupe {

struct OnnxOptions {
  std::vector<std::string> outputs;  ///< Records whose results it gives beside the action.
  bool input_for_each_key = false;
};

/// An ONNX file that gives the policy's greedy actions. Throws `UsageError` for a custom model, or a record
/// that it does not have.
std::string to_onnx(const ExportedPolicy& policy, const OnnxOptions& options = {});

}  // namespace troupe
