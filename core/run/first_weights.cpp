#include "core/run/first_weights.hpp"

#include <nlohmann/json.hpp>

#include "core/checkpoint/same_spaces.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/export/acting_records.hpp"
#include "core/export/exporting.hpp"
#include "core/export/policy_file.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

ExportedPolicy read_export(const fs::path& file) {
  if (file.extension() == ".onnx")
    fail("an ONNX file cannot be trained; give the run, or its export as safetensors");
  return ExportedPolicy::read(file);
}

Batch with_export(const RunSpec& spec, size_t index, const Array& whole, const ExportedPolicy& theirs) {
  const PolicySpec& policy = spec.policies[index];
  Batch weights;
  const std::span<float> parameters = weights.add("parameters", Array::of(whole.view<float>())).edit<float>();
  Batch as_they_were;
  as_they_were.add("parameters", whole);
  const ExportedPolicy own = export_policy(spec.algorithm(index), policy, as_they_were);
  const auto rule = [](const GreedyRule& one) {
    return std::tuple(one.network, one.squashed, one.atoms, one.dueling);
  };
  if (own.agent.observation.size() != theirs.agent.observation.size() ||
      !std::ranges::equal(own.agent.action.choices(), theirs.agent.action.choices())) {
    fail("it observes {} and acts in {}, and this run {} and {}", theirs.agent.observation.describe(),
         theirs.agent.action.describe(), own.agent.observation.describe(), own.agent.action.describe());
  }
  if (policy.model.needs_libtorch() || own.acting_networks() != theirs.acting_networks() ||
      rule(own.model.greedy) != rule(theirs.model.greedy))
    fail(
        "its networks are not this run's; use its algorithm and the same options under [model], or give its "
        "run");
  check_same_meanings(own.agent, theirs.agent);
  check_same_scales(own.agent, theirs.agent);
  std::vector<std::string> names = own.acting_tensors();
  // Beside the greedy action's: a dueling network's value, and a Gaussian's deviation.
  if (const NetworkSpec* value = own.model.find_network("value"); value && theirs.model.find_network("value"))
    std::ranges::transform(value->tensors, std::back_inserter(names), &TensorSpec::name);
  if (own.tensors.find("log_std") && theirs.tensors.find("log_std")) names.emplace_back("log_std");
  for (const std::string& name : names) {
    const Array& tensor = theirs.tensors[name];
    if (tensor.shape() != own.tensors[name].shape()) fail("its tensor {} has another shape", in_quotes(name));
    std::ranges::copy(tensor.view<float>(), parameters.subspan(policy.model.tensor(name).offset).begin());
  }
  const Batch filter = theirs.tensors.section("filter");
  if (policy.model.policy_view && !filter.empty())
    fail("its normaliser lacks the keys that the policy does not see; give its run");
  if (!policy.frozen && policy.normalizes && filter.empty())
    fail("it was trained on raw observations; set model.normalize_observations = false");
  weights.add_section("filter", filter);
  // Only values that the policy acts by come with it.
  if (const auto unit = theirs.notes.find("reward_unit");
      unit != theirs.notes.end() && own.model.greedy.network == "q") {
    const double size = std::strtod(unit->second.c_str(), nullptr);
    if (!std::isnormal(size) || size < 0) fail("its reward_unit is not a number above 0");
    weights.add("reward_unit", Array::scalar(size));
  }
  return weights;
}

}  // namespace

std::vector<Batch> load_first_weights(const RunSpec& spec, const Log& log) {
  std::vector<Batch> weights(spec.policies.size());
  for (size_t p = 0; p < weights.size(); ++p) {
    const auto [path, key] = spec.origin_of(p);
    if (path.empty()) continue;
    if (!fs::is_regular_file(path)) {
      weights[p] = take_policy(spec, p, path, key, log);
      continue;
    }
    const PolicySpec& policy = spec.policies[p];
    try {
      const Rng rng(static_cast<uint64_t>(spec.config().seed), Stream::initial_weights, {p});
      ExportedPolicy exported = read_export(path);
      check_same_columns(columns_of(spec.config()), exported.notes["columns"]);
      weights[p] = with_export(spec, p, Array::of(policy.model.initial_parameters(rng)), exported);
    } catch (const Error& error) {
      spec.config().refuse(key, "cannot start from {}: {}", path, error.what());
    }
    log(Severity::info,
        fmt::format("the policy {} takes what it acts with from {}", in_quotes(policy.name), path));
  }
  return weights;
}

std::vector<Batch> load_weights_from(const RunSpec& spec, const fs::path& run, const Log& log) {
  std::vector<Batch> weights(spec.policies.size());
  for (size_t p = 0; p < weights.size(); ++p) {
    if (!spec.policies[p].frozen) weights[p] = take_policy(spec, p, run.string(), "", log);
  }
  return weights;
}

std::vector<Batch> load_export_over(const RunSpec& spec, const fs::path& file, const Weights& whole) try {
  const ExportedPolicy exported = read_export(file);
  const size_t p = spec.policy_named(spec.policies.size() > 1 ? exported.agent.name : "");
  std::vector<Batch> weights(spec.policies.size());
  weights[p] = with_export(spec, p, whole.policies.at(p)["parameters"], exported);
  return weights;
} catch (const Error& error) {
  fail<UsageError>("cannot take the weights of {}: {}", file.string(), error.what());
}

std::map<std::string, std::string> settings_of_export(const fs::path& file) {
  Metadata notes = read_export(file).notes;
  // Exports that do not note these are older than embeddings and padding.
  std::map<std::string, std::string> settings{{"model.largest_one_hot", "16777216"},
                                              {"model.conv_padding", "\"none\""}};
  if (notes.contains("action_repeat")) settings["env.action_repeat"] = notes["action_repeat"];
  if (!notes.contains("settings")) return settings;
  const Config theirs(notes["algorithm"], "");
  const nlohmann::json noted = parse_json(notes["settings"]);
  for (const Option& option : theirs.options()) {
    if (shapes_an_export(option) && noted.contains(option.key) && noted[option.key].is_string())
      settings[option.key] = noted[option.key];
  }
  return settings;
}

}  // namespace troupe
