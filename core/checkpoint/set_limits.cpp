#include "core/checkpoint/set_limits.hpp"

#include <cstring>

#include "core/data/moments.hpp"
#include "core/data/observation_layout.hpp"
#include "core/data/trajectory.hpp"
#include "core/envs/spec_json.hpp"
#include "core/replay/saved_observations.hpp"
#include "core/support/error.hpp"

namespace troupe {
namespace {

bool are_alike(const Space& one, const Space& other) {
  if (!one.has_sets() || one.kind() != other.kind()) return one.plain() == other.plain();
  if (one.kind() == Space::Kind::sequence) return one.entity().plain() == other.entity().plain();
  return std::ranges::equal(one.parts(), other.parts(), are_alike, &Space::Part::space, &Space::Part::space);
}

/// Where a set lies in a stored observation, in bytes.
size_t offset_of(const SetLeaf& set, const ObservationLayout& layout) {
  auto run = layout.vector().begin();
  for (size_t first = 0; first < set.first; ++run) first += run->count;
  return run->offset;
}

size_t bytes_of(const SetLeaf& set) {
  return (set.end() - set.first) * sizeof(float);
}

/// One observation under two limits.
struct Refit {
  Refit(const Space& saved, const Space& own) : before(saved.seeing(own.images())), now(own) {}

  /// Where a number of the vector lies now.
  size_t moved(size_t number) const {
    size_t place = number;
    for (size_t i = 0; i < before.sets().size() && before.sets()[i].end() <= number; ++i)
      place = number - before.sets()[i].end() + now.sets()[i].end();
    return place;
  }

  /// Copies a stored observation, and whatever follows it in its row. `to` holds zeros.
  void copy(std::span<const std::byte> from, std::byte* to) const {
    size_t done = 0;
    for (size_t i = 0; i < before.sets().size(); ++i) {
      const SetLeaf &old = before.sets()[i], &own = now.sets()[i];
      const size_t offset = offset_of(old, before), shared = std::min(bytes_of(old), bytes_of(own));
      float count = 0;
      std::memcpy(&count, &from[offset], sizeof count);
      if (count > static_cast<float>(own.limit))
        fail("a step in its replay buffer {}", too_many_entities(count, own.limit));
      to = std::copy_n(&from[done], offset + shared - done, to) + (bytes_of(own) - shared);
      done = offset + bytes_of(old);
    }
    std::ranges::copy(from.subspan(done), to);
  }

  ObservationLayout before, now;
};

void replace_section(Batch& whole, const std::string& prefix, const Batch& section) {
  std::erase_if(std::get<0>(whole.fields()),
                [&](const Column& column) { return column.name.starts_with(prefix + "/"); });
  whole.add_section(prefix, section);
}

void fit_normalisers(LearnerState& learner, const PolicySpec& policy, const Space& saved) {
  const auto fit_moments = [&](Batch& whole, const std::string& prefix) {
    replace_section(whole, prefix, filter_for_limits(whole.section(prefix), saved, policy.agent.observation));
  };
  fit_moments(learner.weights, policy.name + "/filter");
  for (size_t i = 0;; ++i) {
    const std::string snapshot = fmt::format("{}/league/{}", policy.name, i);
    if (!learner.optimiser.find(snapshot + "/rating")) break;
    fit_moments(learner.optimiser, snapshot + "/weights/filter");
  }

  const std::string prefix = policy.name + "/filter";
  if (!learner.optimiser.find(prefix + "/pools")) return;
  const Refit refit(saved, policy.agent.observation);
  Batch fitted;
  const auto pools =
      fitted.add("pools", Array::of(learner.optimiser.view<double>(prefix + "/pools"))).edit<double>();
  // Each is five numbers, and begins with an index into the vector. The normaliser refuses any other start.
  for (size_t at = 0; at < pools.size(); at += 5) {
    if (pools[at] >= 0 && pools[at] < static_cast<double>(refit.before.vector_size()))
      pools[at] = static_cast<double>(refit.moved(static_cast<size_t>(pools[at])));
  }
  replace_section(learner.optimiser, prefix, fitted);
}

void fit_table(Batch& shard, const PolicySpec& policy, const Space& saved) {
  Batch table = shard.section(policy.name);
  if (table.empty()) return;
  replace_section(shard, policy.name, {});
  const Space& own = policy.agent.observation;
  const Refit refit(saved, own);
  SavedObservations observations(table);
  if (observations.bytes() != refit.before.bytes())
    fail("the replay table of {} does not have the saved spaces' observations", in_quotes(policy.name));

  Array whole = Array::zeros(own.stored_dtype(), {table["next"].rows(), own.stored_size()});
  std::vector<std::byte> one(observations.bytes());
  for (size_t row = 0; row < whole.rows(); ++row) {
    observations.release_before(row);
    observations.copy(row, one.data());
    refit.copy(one, &whole.edit_bytes()[row * whole.row_bytes()]);
  }
  table.add(column::observation, std::move(whole));

  Array& tails = std::ranges::find(table.columns(), "tails", &Column::name)->array;
  Array fitted =
      Array::zeros(DType::u8, {tails.rows(), tails.row_bytes() - refit.before.bytes() + refit.now.bytes()});
  for (size_t row = 0; row < tails.rows(); ++row)
    refit.copy({tails.row(row), tails.row_bytes()}, &fitted.edit_bytes()[row * fitted.row_bytes()]);
  tails = std::move(fitted);
  shard.add_section(policy.name, table);
}

}  // namespace

bool differ_in_limits(const Space& one, const Space& other) {
  return one.plain() != other.plain() && are_alike(one, other);
}

Batch filter_for_limits(const Batch& filter, const Space& saved, const Space& own) {
  if (filter.empty() || !differ_in_limits(saved, own)) return filter;
  const Moments moments(filter);
  const auto [before, now] = Refit(saved, own);
  if (moments.size() != before.vector_size()) fail("its normaliser does not fit its observation");
  std::vector<double> mean, squares;
  const auto take = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      mean.push_back(moments.mean(i));
      squares.push_back(moments.variance(i) * moments.count());
    }
  };
  size_t done = 0;
  for (size_t i = 0; i < before.sets().size(); ++i) {
    const SetLeaf& set = before.sets()[i];
    take(done, set.first + 1);
    for (size_t place = 0; place < now.sets()[i].limit; ++place)
      take(set.first + 1, set.first + 1 + set.entity_size);
    done = set.end();
  }
  take(done, moments.size());
  return Moments(moments.count(), std::move(mean), std::move(squares), moments.epsilon()).state();
}

void fit_to_limits(const RunSpec& spec, Checkpoint& checkpoint) {
  if (checkpoint.spaces.empty()) return;
  const EnvSpec saved = env_spec_from_json(checkpoint.spaces);
  for (const PolicySpec& policy : spec.policies) {
    const auto earlier = std::ranges::find(saved.agents, policy.agent.name, &AgentSpec::name);
    if (earlier == saved.agents.end() || !differ_in_limits(earlier->observation, policy.agent.observation))
      continue;
    fit_normalisers(checkpoint.learner, policy, earlier->observation);
    for (Batch& shard : checkpoint.replay) fit_table(shard, policy, earlier->observation);
  }
}

}  // namespace troupe
