#include "deploy/python/native/saved_policy.hpp"

#include "algorithms/parts/policy_distribution.hpp"
#include "core/algorithm/acting_alone.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "core/checkpoint/trust.hpp"
#include "core/config/pickles.hpp"
#include "core/learner/graph_algorithm.hpp"
#include "core/learner/graph_policy.hpp"
#include "core/learner/reward_scaler.hpp"
#include "core/options/document.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

constexpr const char *greedy = "greedy", *exploring = "exploring";

/// The columns that it defines come with the action, which means nothing.
Acting asking(const std::string& question, const GraphAlgorithm& algorithm) {
  const auto act = [question, &algorithm](Graph& g, bool /*explore*/) {
    if (question == "explain") algorithm.explain(g);
    const auto* own = dynamic_cast<const HasOwnDistribution*>(&algorithm);
    const auto distribution = [&] { return own ? own->distribution(g) : policy_distribution(g); };
    if (question == "distribution") explain_distribution(g, distribution());
    if (question == "log_prob") g.define("log_prob", distribution().log_prob(g.action()));
    return g.constant(std::vector<float>(g.agent().action.size()));
  };
  return {.act = act, .explain = {}, .log = {}, .is_given_actions = true};
}

}  // namespace

SavedPolicy::SavedPolicy(const fs::path& path, const std::string& name, bool trusted, const Log& log,
                         Rng& rng)
    : run_(open_saved_run(path, std::array<std::string, 2>{"plugins=[]", "model.backend=auto"}, log,
                          SavedRun::Use::policies, trusted)),
      index_(run_.spec->policy_named(name)),
      rng_(rng) {
  asked_for(greedy);
}

AgentSpec SavedPolicy::agent(bool whole) const {
  AgentSpec own = run_.spec->env.agents[spec().agents[0]];
  const std::optional<KeyView>& view = spec().model.policy_view;
  own.observation =
      view && !(whole && spec().model.has_critic_inputs()) ? view->space : spec().agent.observation;
  return own;
}

SavedPolicy::Asked& SavedPolicy::asked_for(const std::string& question) {
  Asked& own = asked_[question];
  if (own.policy) return own;
  const Batch& whole = run_.weights.policies[index_];
  const ActingAlone alone(spec(), whole);
  const bool takes_all = question == "explain" && spec().model.has_critic_inputs();
  own.spec = takes_all ? spec() : alone.spec;
  own.layout.emplace(own.spec.agent.observation);
  const Algorithm& algorithm = run_.spec->algorithm(index_);
  std::unique_ptr<Policy> made =
      question == greedy || question == exploring
          ? algorithm.make_policy({own.spec, question == exploring})
          : make_graph_policy({own.spec}, asking(question, dynamic_cast<const GraphAlgorithm&>(algorithm)));
  made->load(takes_all ? whole : alone.weights, run_.weights.clock);
  own.policy = std::move(made);
  return own;
}

void SavedPolicy::run_on(Asked& asked, const Request& request, size_t rows, bool takes_actions) {
  Decisions& decisions = asked.decisions;
  const AgentSpec& own = asked.spec.agent;
  if (decisions.streams.size() < rows) {
    decisions = asked.policy->make_decisions(rows);
    while (streams_.size() < rows) streams_.push_back(rng_.split());
    for (size_t row = 0; row < rows; ++row) decisions.streams[row] = &streams_[row];
  }
  decisions.rows = rows;
  decisions.masks.assign(request.masks.empty() ? 0 : decisions.streams.size() * own.action.total_choices(),
                         1);
  std::ranges::copy(request.masks, decisions.masks.begin());
  std::ranges::copy(request.states, decisions.states.begin());
  const ObservationLayout& layout = asked.layout.value();
  for (size_t row = 0; row < rows; ++row)
    layout.pack(&request.observations[row * own.observation.bytes()],
                &decisions.observations[row * layout.bytes()]);
  for (size_t at = 0; takes_actions && at < request.results.size(); ++at) {
    const size_t i = at % own.action.size();
    decisions.actions[at] = own.action.to_model(i, request.results[at]);
  }
  asked.policy->act(decisions);
}

void SavedPolicy::act(const Request& request, size_t rows, bool explore) {
  Asked& asked = asked_for(explore ? exploring : greedy);
  run_on(asked, request, rows, false);
  std::copy_n(asked.decisions.env_actions.begin(), request.results.size(), request.results.begin());
  std::copy_n(asked.decisions.next_states.begin(), request.states.size(), request.states.begin());
  run_.spec->env.agents[spec().agents[0]].action.add_starts(request.results);
}

Batch SavedPolicy::answer(const std::string& question, const Request& request, size_t rows) {
  Asked& asked = asked_for(question);
  run_on(asked, request, rows, question == "log_prob");
  const std::vector<std::string> names = asked.policy->extra_columns();
  Batch columns;
  for (size_t first = 0; first < names.size();) {
    const auto width = static_cast<size_t>(std::ranges::count(names, names[first]));
    const std::span<float> own = columns.add<float>(names[first], {rows, width});
    for (size_t row = 0; row < rows; ++row)
      std::copy_n(&asked.decisions.extras[row * names.size() + first], width, &own[row * width]);
    first += width;
  }
  return columns;
}

double SavedPolicy::reward_unit() const {
  if (const Array* unit = run_.weights.policies[index_].find("reward_unit")) return unit->value<double>();
  if (scales_rewards_by_returns(run_.spec->algorithm(index_))) {
    fail(
        "its values are of normalised rewards, whose scale was not saved with its weights; train with "
        "algorithm.normalize_rewards = false, or take the scaled value from `troupe act`");
  }
  return 1;
}

void SavedPolicy::set_tensor(const std::string& name, std::span<const float> numbers) {
  const TensorSpec& tensor = spec().model.tensor(name);
  if (numbers.size() != tensor.size) fail("the tensor {} has {} numbers", in_quotes(name), tensor.size);
  asked_.clear();
  for (auto& [column, array] : run_.weights.policies[index_].columns()) {
    if (column != "parameters") continue;
    Array changed = Array::of(array.view<float>());
    std::ranges::copy(numbers, changed.edit<float>().subspan(tensor.offset).begin());
    array = std::move(changed);
  }
}

void SavedPolicy::save(const fs::path& folder) const {
  std::error_code unknown;
  if (fs::exists(folder) && !fs::is_empty(folder, unknown))
    fail("{} is taken; choose a new folder", folder.string());
  Checkpoint checkpoint;
  checkpoint.config = run_.config;
  checkpoint.spaces = run_.spaces;
  checkpoint.encoders = encoder_files(run_.spec->config().model.encoders);
  checkpoint.learner.weights = pack_weights(*run_.spec, run_.weights);
  checkpoint.learner.clock = run_.weights.clock;
  create_folder(folder);
  write_checkpoint(folder, std::move(checkpoint));
  if (run_.spec->config().code_folders.empty()) return;
  for (const Pickle& pickle : pickles) {
    if (const fs::path source = pickle.source(run_.spec->config()); !source.empty())
      fs::copy_file(source, pickle.in(folder));
  }
  Trust(folder, Document(run_.config, "config.toml", {})).grant({});
}

}  // namespace troupe
