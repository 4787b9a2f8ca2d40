#include "core/algorithm/data_plan.hpp"

namespace troupe {
namespace {

std::vector<Option*> declare_reading(Options& o, OfflinePlan& plan) {
  std::vector<Option*> declared;
  declared.push_back(&o.add("offline.columns", &plan.columns,
                            "What the file calls a column, or several that make one, such as "
                            "`{ obs = [\"x\", \"y\"], reward = \"r\" }`. `\"\"` says that there is none."));
  declared.push_back(&o.add("offline.clip_actions", &plan.clip_actions,
                            "Continuous actions beyond their bounds are clipped, not refused."));
  declared.push_back(&o.add("offline.actions", &plan.actions,
                            "Whether continuous actions are in the environment's units, or have their bounds "
                            "at -1 and 1 as RLlib stores them. Without it the first, and a file that could "
                            "well be the second is refused.")
                          .one_of({"env", "normalized"}));
  declared.push_back(
      &o.add("offline.layout", &plan.layout,
             "Which action and reward share a row with an observation: those that followed it (`steps`, or "
             "`final_row` if an episode's last row is only an observation), both that led to it "
             "(`action_before`), or only the reward that did (`reward_before`). Without it, what the file "
             "shows.")
           .one_of({"steps", "final_row", "action_before", "reward_before"}));
  declared.push_back(&o.add("offline.decimal", &plan.decimal,
                            "A CSV file's decimal mark. Without it, what the file's numbers show.")
                          .one_of({"point", "comma"}));
  return declared;
}

}  // namespace

void ReplayPlan::declare_batch_size(Options& o) {
  o.add("algorithm.batch_size", &batch_size, "Transitions sampled for each update.").within(1, 1e6);
}

void ReplayPlan::declare(Options& o) {
  declare_batch_size(o);
  o.add("algorithm.n_step", &n_step, "The n of n-step returns.").within(1, 1000);
  o.add("algorithm.warmup_steps", &warmup_steps, "Env steps gathered before the first update.")
      .for_every_policy()
      .at_least(0);
  o.add("algorithm.updates_per_step", &updates_per_step,
        "The update-to-data ratio: gradient steps for each env step after the warm-up. Workers wait for the "
        "learner to keep the ratio.")
      .for_every_policy()
      .above(0, 1000);

  o.add("replay.capacity", &capacity,
        "The size of each policy's replay buffer, in transitions, over all shards.")
      .within(1, 2e9);
  o.add("replay.selector", &selector, "Uniform or prioritised experience replay.")
      .one_of({"uniform", "prioritized"});
  const auto with_priorities = [this](Option& option) {
    option.only_with("replay.selector = \"prioritized\"", [this] { return prioritized(); });
  };
  with_priorities(
      o.add("replay.alpha", &alpha, "A transition is sampled in proportion to its TD error to this power.")
          .within(0, 1));
  with_priorities(
      o.add("replay.beta", &beta, "The exponent of the importance-sampling weights.").within(0, 1));
  with_priorities(
      o.add("replay.epsilon", &epsilon, "Added to every TD error, so that every transition can be sampled.")
          .within(0, 1));
  o.add("replay.hindsight", &hindsight,
        "Hindsight experience replay (HER): the fraction of each batch whose goal is replaced by one that "
        "its episode went on to achieve.")
      .within(0, 1);
  o.add("replay.shards", &shards, "Replay actors. Each takes the fragments of some of the workers.")
      .within(1, 64);
  o.add("replay.checkpoint", &checkpoint,
        "Save the replay buffer in checkpoints. Without it, a resumed run goes through the warm-up again.");
}

void OfflinePlan::declare(Options& o) {
  o.add("offline.path", &paths, "The data sets to learn from.").as_path();
  declare_reading(o, *this);
  o.add("offline.teacher", &teacher,
        "Without a path: a config that is trained first, and then recorded to make the data set.")
      .as_path();
  const auto with_teacher = [this](Option& option) {
    option.only_with("offline.teacher", [this] { return !teacher.empty(); });
  };
  with_teacher(
      o.add("offline.teacher_steps", &teacher_steps, "Steps recorded from the teacher's greedy policy.")
          .fixed()
          .within(1, 1e9));
  with_teacher(o.add("offline.random_steps", &random_steps, "Steps recorded with random actions.")
                   .fixed()
                   .within(0, 1e9));
}

void OfflinePlan::declare_as_demonstrations(Options& o) {
  o.add("offline.path", &paths, "Data sets of demonstrations, which are learnt from beside replay.")
      .as_path();
  std::vector<Option*> rest = declare_reading(o, *this);
  rest.push_back(
      &o.add("offline.share", &share, "The fraction of each batch that comes from the demonstrations.")
           .above(0, 1));
  for (Option* option : rest) option->only_with("offline.path", [this] { return !paths.empty(); });
}

void declare_fragment_steps(Options& options, size_t& fragment_steps) {
  options
      .add("algorithm.fragment_steps", &fragment_steps,
           "The rollout length: steps that each environment takes before its worker sends them on and gets "
           "new weights. Without it, the algorithm's usual round is divided among the environments.")
      .for_every_policy()
      .within(1, 1e6);
}

DataPlan replay_plan(const ReplayPlan& replay, size_t fragment_steps, bool sample_async,
                     const OfflinePlan& demonstrations) {
  DataPlan plan;
  plan.fragment_steps = fragment_steps;
  plan.synchronous = !sample_async;
  plan.credit = sample_async ? 2 : 1;
  plan.replay = replay;
  if (!demonstrations.paths.empty()) plan.demonstrations = demonstrations;
  return plan;
}

DataPlan offline_plan(const ReplayPlan& replay, const OfflinePlan& offline) {
  DataPlan plan = replay_plan(replay, 1, false);
  plan.replay->checkpoint = false;
  plan.offline = offline;
  return plan;
}

}  // namespace troupe
