#include "deploy/cli/teacher.hpp"

#include "core/offline/data_set.hpp"
#include "core/offline/recording.hpp"

namespace troupe::cli {
namespace {

/// They decide what a policy is shown or how it is trained, so a teacher that states one keeps it.
constexpr std::array teachers_own{
    "env.drop",        "env.max_entities",    "env.frame_stack",  "env.wrappers",
    "env.atari",       "env.action_scale",    "env.clip_rewards", "env.info_metrics",
    "env.per_process", "env.timeout_seconds", "env.trial",        "env.history"};

/// Those by which the teacher's environment may show something other than the student's.
std::vector<std::string> differing_keys(const Config& teacher, const Config& student) {
  std::vector<std::string> keys;
  for (const char* key : {"env.drop", "env.max_entities", "env.frame_stack", "env.wrappers", "env.atari",
                          "env.args", "env.history"}) {
    const Option* option = student.options().find(key);
    if (option && option->text() != teacher.options().find(key)->text()) keys.emplace_back(key);
  }
  return keys;
}

/// The teacher's play, as the student sees it.
Batch record_for(const RunSpec& student, const SavedRun& teacher, Behaviour behaviour, size_t steps) {
  const Config& config = student.config();
  const std::vector<std::string> keys = differing_keys(teacher.spec->config(), config);
  try {
    return record_episodes(teacher, {.behaviour = behaviour,
                                     .seed = config.seed,
                                     .steps = steps,
                                     .student = keys.empty() ? nullptr : &student});
  } catch (const Error& error) {
    if (keys.empty()) throw;
    config.refuse("offline.teacher",
                  "the teacher's environment differs from this run's in {}, and {}; give both the same",
                  quoted_list(keys), error.what());
  }
}

/// It may be somebody else's run's.
std::unique_ptr<Config> teachers_config(const RunSpec& student, const std::vector<std::string>& overrides) {
  Arguments arguments;
  arguments.path = student.plan.offline.value().teacher;
  arguments.overrides = overrides;
  arguments.trust = student.config().trusts_runs;
  arguments.code_folders.assign(student.config().code_folders.begin(), student.config().code_folders.end());
  return load_config(arguments);
}

std::shared_ptr<const RunSpec> on_students_env(const RunSpec& student, const Config& own, bool takes_drop) {
  const Config& config = student.config();
  std::vector<std::string> shared;
  for (const Option& option : config.options()) {
    const bool sets_the_scene = option.key == "seed" || option.key.starts_with("env.");
    // Beside a native environment, the student's interpreter serves only to read data.
    if (option.key == "env.python" && !config.env.is_python()) continue;
    if (option.key == "env.drop" ? !takes_drop
                                 : std::ranges::count(teachers_own, option.key) > 0 && own.given(option.key))
      continue;
    if (sets_the_scene && option.applies() && !option.text().empty() && option.text() != "\"\"")
      shared.push_back(option.key + "=" + option.text());
  }
  if (!own.env.python_path.empty()) {
    std::vector<std::string> folders = config.env.python_path;
    for (const std::string& folder : own.env.python_path) {
      if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    }
    shared.push_back(fmt::format("env.python_path=[{}]", quoted_list(folders)));
  }
  auto teacher = RunSpec::resolve(teachers_config(student, shared));
  if (teacher->policies.size() != 1) config.refuse("offline.teacher", "the teacher must have one policy");
  // Before the teacher is trained in vain.
  if (!differing_keys(teacher->config(), config).empty())
    record_for(student, {teacher, {}}, Behaviour::random, 500);
  return teacher;
}

/// The teacher of an offline run that has no data set yet, on that run's seed and environment; or null.
std::shared_ptr<const RunSpec> find_teacher(const RunSpec& spec) {
  const auto& offline = spec.plan.offline;
  if (!offline || offline->teacher.empty()) return nullptr;
  if (!offline->paths.empty()) {
    print_log(Severity::info, "offline.path is given, so the teacher is not needed");
    return nullptr;
  }
  const Config& config = spec.config();
  const auto own = teachers_config(spec, {});
  if (own->algorithm->offline() || own->env.id != config.env.id) {
    config.refuse("offline.teacher", "the teacher must learn by playing {}", config.env.id);
  }
  const bool may_take_drop = config.given("env.drop") && !own->given("env.drop");
  try {
    return on_students_env(spec, *own, /*takes_drop=*/false);
  } catch (const Error& error) {
    if (!may_take_drop) throw;
    print_log(Severity::info,
              fmt::format("the teacher takes this run's env.drop, since without it: {}", error.what()));
    return on_students_env(spec, *own, /*takes_drop=*/true);
  }
}

void record_teacher(const SavedRun& teacher, const RunSpec& student, const fs::path& file) {
  const OfflinePlan& offline = student.plan.offline.value();
  std::vector<Batch> tables;
  for (const auto& [behaviour, steps] :
       {std::pair{Behaviour::random, offline.random_steps}, {Behaviour::greedy, offline.teacher_steps}}) {
    if (steps > 0) tables.push_back(record_for(student, teacher, behaviour, steps));
  }
  write_data_set(file, concatenate(tables), student.config().env.id);
}

}  // namespace

Teacher::Teacher(const RunSpec& student) : spec_(find_teacher(student)) {}

int Teacher::teach(std::shared_ptr<const RunSpec>& student, const Arguments& arguments,
                   const fs::path& folder) const {
  if (!spec_) return 0;
  if (!arguments.resume) RunFolder::require_unused(folder);
  const fs::path data = folder / "data.safetensors";
  if (!fs::exists(data)) {
    if (RunFolder::holds_run(folder)) {
      fail<UsageError>(
          "the run in {} did not make its own data; give its offline.path, or choose another --out",
          folder.string());
    }
    const Finish finish = watch_training(spec_, folder / "teacher", arguments.resume);
    if (finish.status != 0) return finish.status;
    record_teacher(open_own_run(finish.spec, folder / "teacher", print_log), *student, data);
  }
  Arguments with_data = arguments;
  with_data.out = folder.string();
  with_data.overrides.push_back("offline.path=" + in_quotes(data.string()));
  student = resolve(with_data, student->config().nodes.clustered() ? Layout::nodes : Layout::one_process);
  return 0;
}

}  // namespace troupe::cli
