#pragma once

#include "core/checkpoint/saved_run.hpp"

namespace troupe {

/// One of a run's policies, as ONNX or safetensors, in place of any such file. ONNX has these `outputs`
/// beside the action. Throws `UsageError`.
void write_policy(const SavedRun& run, size_t policy, const fs::path& file, bool as_onnx,
                  std::span<const std::string> outputs = {});

/// Whether an export notes the setting, for a run that starts from it to follow.
bool shapes_an_export(const Option& option);

}  // namespace troupe
