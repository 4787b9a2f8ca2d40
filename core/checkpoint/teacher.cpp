#include "core/checkpoint/teacher.hpp"

#include "core/data/observation_keys.hpp"
#include "core/data/trajectory.hpp"
#include "core/options/document.hpp"

namespace troupe {
namespace {

constexpr size_t most_labelled_rows = 256;

SavedRun open_teacher(const fs::path& run, const Config& config) {
  if (fs::is_regular_file(run))
    fail("it is a file; give the teacher's run folder, or one of its checkpoints");
  return open_saved_run(
      run, {}, [](Severity, const std::string&) {}, SavedRun::Use::policies, config.trusts_runs);
}

}  // namespace

Teacher::Teacher(const fs::path& run, const PolicySpec& student, const Config& config,
                 std::shared_ptr<ThreadPool> pool)
    : student_(student.agent),
      run_(open_teacher(run, config)),
      index_(run_.spec->policy_named(run_.spec->policies.size() > 1 ? student.name : "")),
      own_(run_.spec->policies[index_], run_.weights.policies[index_]),
      layout_(own_.spec.agent.observation),
      student_layout_(student_.observation),
      places_(places_in(student_.observation, own_.spec.agent.observation)),
      picked_(places_.size()) {
  const Space& action = own_.spec.agent.action;
  if (!std::ranges::equal(action.choices(), student_.action.choices()) ||
      !std::ranges::equal(action.starts(), student_.action.starts()))
    fail("it acts in {}, and the student in {}", action.describe(), student_.action.describe());
  if (const Shape& image = own_.spec.agent.observation.image_shape(); !image.empty()) {
    const size_t channels = image[0] / run_.env_count("env.frame_stack");
    if (const size_t given = student_.observation.image_shape()[0] / config.env.frame_stack;
        given != channels)
      fail("each of its frames has {} channels, and each of the student's {}", channels, given);
  }
  if (own_.spec.agent.masked && !student_.masked)
    fail("it needs action masks, and this environment has none");
  if (const size_t repeat = run_.env_count("env.action_repeat");
      repeat != config.env.action_repeat && !config.env.is_external())
    fail("it was trained with env.action_repeat = {}; give the student the same", repeat);
  policy_ = run_.spec->algorithm(index_).make_policy({.spec = own_.spec, .pool = std::move(pool)});
  policy_->load(own_.weights, run_.weights.clock);
  decisions_ = policy_->make_decisions(most_labelled_rows);
  decisions_.masks.resize(most_labelled_rows * student_.mask_size());
  std::ranges::fill(decisions_.streams, &unused_);
}

std::string Teacher::other_wrappers(const Config& config) const {
  FreeTable wrappers{"[]", "[]"};
  Document(run_.config, "config.toml", {})
      .read(Option("env.wrappers", &wrappers, "").or_instead(Option::Instead::list));
  return wrappers.toml == "[]" || wrappers.toml == config.text_of("env.wrappers") ? "" : wrappers.toml;
}

Array Teacher::actions_for(const Batch& trajectory) {
  const auto kinds = trajectory.view<RowKind>(column::kind);
  const auto lanes = trajectory.view<int32_t>(column::lane);
  // With memory, each lane's first step comes first, then each one's second, and so on.
  std::vector<std::vector<uint32_t>> waves;
  std::map<int32_t, size_t> steps;
  for (uint32_t row = 0; row < kinds.size(); ++row) {
    if (kinds[row] != RowKind::step) continue;
    const size_t wave = decisions_.states.empty() ? 0 : steps[lanes[row]]++;
    if (wave == waves.size()) waves.emplace_back();
    waves[wave].push_back(row);
  }
  Array actions = Array::zeros(DType::f32, {kinds.size(), student_.action.size()});
  for (const std::span<const uint32_t> rows : waves) {
    for (size_t first = 0; first < rows.size(); first += most_labelled_rows)
      label(trajectory, rows.subspan(first, std::min(most_labelled_rows, rows.size() - first)),
            actions.edit<float>());
  }
  return actions;
}

void Teacher::label(const Batch& trajectory, std::span<const uint32_t> rows, std::span<float> actions) {
  const size_t state_size = own_.spec.model.trunk().state_size(), mask_size = student_.mask_size();
  const auto lanes = trajectory.view<int32_t>(column::lane), times = trajectory.view<int32_t>(column::time);
  const Array& observations = trajectory[column::observation];
  for (size_t i = 0; i < rows.size(); ++i) {
    observe(observations, rows[i], &decisions_.observations[i * layout_.bytes()]);
    if (mask_size > 0)
      std::copy_n(&trajectory.view<uint8_t>(column::mask)[rows[i] * mask_size], mask_size,
                  &decisions_.masks[i * mask_size]);
    if (state_size == 0) continue;
    std::vector<float>& state = states_[lanes[rows[i]]];
    if (state.empty() || times[rows[i]] == 0) state.assign(state_size, 0);
    std::ranges::copy(state, &decisions_.states[i * state_size]);
  }
  decisions_.rows = rows.size();
  policy_->act(decisions_);
  const Space& action = student_.action;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t j = 0; j < action.size(); ++j)
      actions[rows[i] * action.size() + j] =
          action.to_model(j, decisions_.env_actions[i * action.size() + j]);
    if (state_size > 0)
      std::copy_n(&decisions_.next_states[i * state_size], state_size, states_[lanes[rows[i]]].begin());
  }
}

void Teacher::observe(const Array& stored, size_t row, std::byte* to) {
  const std::byte* from = stored.row(row);
  if (student_.observation.kind() == Space::Kind::image)
    return static_cast<void>(std::copy_n(from + places_[0], places_.size(), to));
  Array flat;
  if (student_layout_.packs()) {
    flat = student_layout_.unpack(stored.part(row * stored.row_bytes(), DType::u8, {1, stored.row_bytes()}));
    from = flat.row(0);
  }
  for (size_t i = 0; i < places_.size(); ++i) picked_[i] = reinterpret_cast<const float*>(from)[places_[i]];
  layout_.pack(std::as_bytes(std::span(picked_)).data(), to);
}

}  // namespace troupe
