#pragma once

#include "core/checkpoint/saved_run.hpp"
#include "core/export/onnx.hpp"

namespace troupe {

enum class ExportFormat : uint8_t { safetensors, onnx, c };

/// By the name of a format or a file's extension, without its dot.
std::optional<ExportFormat> export_format(std::string_view name);

/// One of a run's policies, in place of any such file. Throws `UsageError`.
void write_policy(const SavedRun& run, size_t policy, const fs::path& file, ExportFormat format,
                  const OnnxOptions& onnx = {});

/// Whether an export notes the setting, for a run that starts from it to follow.
bool shapes_an_export(const Option& option);

}  // namespace troupe
