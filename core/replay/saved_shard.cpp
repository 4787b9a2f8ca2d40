#include "core/replay/saved_shard.hpp"

#include "core/data/trajectory.hpp"
#include "core/replay/saved_observations.hpp"
#include "core/replay/step_store.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

void check_table(Batch table, const PolicySpec& policy, std::span<const std::string> columns) {
  const AgentSpec& agent = policy.agent;
  const size_t state_size = policy.model.trunk().state_size();
  size_t checked = 0;
  const auto require = [&](const char* name, DType type, size_t rows, size_t width) {
    const Array& array = table[name];
    if (array.type() != type || array.shape().empty() || array.rows() != rows ||
        array.row_bytes() != width * size_of(type)) {
      fail("{} does not have {} rows of {} {}", in_quotes(name), rows, width, name_of(type));
    }
    ++checked;
  };
  const size_t steps = table[column::reward].rows();
  const size_t tails = table["tail_kinds"].rows();
  const size_t mask_size = agent.mask_size();
  require(column::reward, DType::f32, steps, 1);
  if (!SavedObservations::are_in_parts(table))
    require(column::observation, agent.observation.stored_dtype(), steps, agent.observation.stored_size());
  require(column::action, DType::f32, steps, agent.action.size());
  require("next", DType::i32, steps, 1);
  require("tail_kinds", DType::u8, tails, 1);
  require("tails", DType::u8, tails,
          agent.observation.stored_bytes() + mask_size + state_size * sizeof(float));
  if (state_size > 0) require(column::state, DType::f32, steps, state_size);
  if (agent.masked) require(column::mask, DType::u8, steps, mask_size);
  if (table.find("priority")) require("priority", DType::f32, steps, 1);
  for (const std::string& column : steps > 0 ? columns : columns.first(0)) {
    const std::string name = StepStore::saved_name(column);
    require(name.c_str(), DType::f32, steps, std::max<size_t>(table[name].row_bytes() / sizeof(float), 1));
  }
  checked -= table.find(column::observation) ? 1 : 0;
  if (SavedObservations(table).bytes() != agent.observation.stored_bytes())
    fail("its observations do not have {} bytes", agent.observation.stored_bytes());
  if (checked != table.columns().size()) fail("it has {} arrays, not {}", table.columns().size(), checked);

  const auto links = table.view<int32_t>("next");
  const auto actions = table.view<float>(column::action);
  for (size_t step = 0; step < steps; ++step) {
    const int64_t link = links[step];
    if (link < 0 ? std::cmp_greater(-link, tails)
                 : std::cmp_less_equal(link, step) || std::cmp_greater_equal(link, steps)) {
      fail("step {} links to nothing", step);
    }
    // Losses use a choice as an index.
    const auto action = actions.subspan(step * agent.action.size(), agent.action.size());
    if (const size_t i = agent.action.first_unusable(action); i < action.size())
      fail("the action of step {} {}", step, agent.action.why_unusable(action, i));
  }
}

}  // namespace

void check_saved_shard(const RunSpec& spec, const Batch& state) {
  if (const Array* rng = state.find("rng")) Rng::from_state(rng->view<uint64_t>());
  if (const Array* saved = state.find("env_steps")) {
    // The limiter multiplies it by as much as 1000, after up to 64 saved shards have been added up.
    const auto env_steps = saved->value<int64_t>();
    if (env_steps < 0 || env_steps >= count_limit >> 16) fail("the replay's \"env_steps\" is no count");
  }
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const PolicySpec& policy = spec.policies[p];
    const auto& replay = spec.plan_of(p).replay;
    try {
      if (const Batch table = state.section(policy.name); !table.empty())
        check_table(table, policy, replay ? std::span(replay->columns) : std::span<const std::string>());
    } catch (const Error& error) {
      fail("the replay table of {}: {}", in_quotes(policy.name), error.what());
    }
  }
}

}  // namespace troupe
