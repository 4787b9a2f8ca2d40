#include "core/export/exporting.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "core/algorithm/acting_alone.hpp"
#include "core/checkpoint/same_spaces.hpp"
#include "core/export/acting_records.hpp"
#include "core/export/c_file.hpp"
#include "core/options/document.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

using nlohmann::json;

/// Their arguments stay out, as do all the environment's, since an export is passed around.
json wrappers_of(const std::string& config) {
  const Document saved(config, "config.toml", {});
  FreeTable wrappers{"[]", "[]"};
  saved.read(Option("env.wrappers", &wrappers, "").or_instead(Option::Instead::list));
  auto names = json::array();
  if (saved.has_table("env.atari") || saved.value("env.atari") == "true")
    names.push_back("gymnasium.wrappers:AtariPreprocessing");
  // An argument may be infinite, which JSON lacks.
  std::string text = wrappers.json;
  for (const char* word : {"Infinity", "NaN"}) boost::replace_all(text, word, "0");
  for (const json& one : parse_json(text)) names.push_back(one.is_object() ? one.value("name", json()) : one);
  return names;
}

Metadata notes_on(const SavedRun& run, size_t policy) {
  const Config& config = run.spec->config(policy);
  json settings = json::object();
  for (const Option& option : config.options()) {
    if (shapes_an_export(option) && option.applies() && !option.text().empty())
      settings[option.key] = option.text();
  }
  Metadata notes{{"run", with_escaped_bytes(run.folder.string())},
                 {"env_steps", std::to_string(run.weights.clock.env_steps)},
                 {"updates", std::to_string(run.weights.clock.updates)},
                 {"algorithm", config.algorithm_name},
                 {"settings", json_text(settings)}};
  if (const json wrappers = wrappers_of(run.config); !wrappers.empty())
    notes["wrappers"] = json_text(wrappers);
  if (const size_t repeat = run.env_count("env.action_repeat"); repeat > 1)
    notes["action_repeat"] = std::to_string(repeat);
  if (const std::string columns = columns_of(config); !columns.empty()) notes["columns"] = columns;
  if (const Array* unit = run.weights.policies[policy].find("reward_unit"))
    notes["reward_unit"] = fmt::format("{}", unit->value<double>());
  return notes;
}

}  // namespace

bool shapes_an_export(const Option& option) {
  constexpr std::array others{"env.action_scale", "algorithm.dueling", "algorithm.normalize_rewards"};
  constexpr std::array free{"model.torch",          "model.initial_log_std", "model.sequence_length",
                            "model.burn_in",        "model.central_critic",  "model.critic_hidden",
                            "model.critic_encoder", "model.critic_inputs"};
  if (!option.key.starts_with("model.")) return std::ranges::count(others, option.key) > 0;
  return !option.forget && !option.is_path && std::ranges::count(free, option.key) == 0;
}

std::optional<ExportFormat> export_format(std::string_view name) {
  if (name == "safetensors") return ExportFormat::safetensors;
  if (name == "onnx") return ExportFormat::onnx;
  return name == "c" ? std::optional(ExportFormat::c) : std::nullopt;
}

void write_policy(const SavedRun& run, size_t policy, const fs::path& file, ExportFormat format,
                  const OnnxOptions& onnx) {
  if (const std::string& lacking = run.spec->policies[policy].model.why_libtorch();
      !lacking.empty() && !run.spec->config().model.torch.empty()) {
    fail<UsageError>(
        "the encoder of model.torch needs libtorch for {}, so no exported policy can hold it; use the run "
        "itself, with troupe.load or troupe act",
        lacking);
  }
  local_path(file);
  ExportedPolicy exported = export_policy(run.spec->algorithm(policy), run.spec->policies[policy],
                                          run.weights.policies[policy], run.weights.clock);
  exported.notes = notes_on(run, policy);
  if (file.has_parent_path()) create_folder(file.parent_path());
  if (format == ExportFormat::safetensors) return exported.write(file);
  if (format == ExportFormat::onnx) return replace_file(file, to_onnx(exported, onnx));
  const ActingAlone alone(run.spec->policies[policy], run.weights.policies[policy]);
  const std::unique_ptr<Policy> reference = run.spec->algorithm(policy).make_policy({alone.spec});
  reference->load(alone.weights, run.weights.clock);
  replace_file(file, to_c(exported, *reference, file.stem().string(), run.env_count("env.frame_stack")));
}

}  // namespace troupe
