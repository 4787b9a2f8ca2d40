#include "core/export/exporting.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"

namespace troupe::cli {

int export_policy(const Arguments& arguments) {
  const fs::path file = arguments.out;
  const auto format =
      export_format(!arguments.format.empty() ? arguments.format : file.extension().string().erase(0, 1));
  if (!format) fail<UsageError>("give --format onnx, safetensors or c, or a file that ends in one of those");
  if (format != ExportFormat::onnx && !arguments.outputs.empty())
    fail<UsageError>("--outputs is for ONNX; a safetensors file has them all, and a C file only the action");
  if (format != ExportFormat::onnx && arguments.input_for_each_key) fail<UsageError>("--keys is for ONNX");
  require_replaceable(file, arguments);
  const SavedRun run = open_saved_run(arguments.path, arguments.overrides, print_log, SavedRun::Use::policies,
                                      arguments.trust);
  const size_t index = run.spec->policy_named(arguments.policy);
  write_policy(run, index, file, *format, {arguments.outputs, arguments.input_for_each_key});
  print_log(Severity::info,
            fmt::format("wrote the policy {} to {} ({})", in_quotes(run.spec->policies[index].name),
                        file.string(), byte_size(static_cast<double>(fs::file_size(file)))));
  return 0;
}

}  // namespace troupe::cli
