// An algorithm from Python: its base, but for the methods that the class has of its own.

#include "algorithms/parts/policy_distribution.hpp"
#include "algorithms/recorded/blank.hpp"
#include "algorithms/recorded/declaration.hpp"

namespace troupe::recorded {
namespace {

using graph::Record;
using Columns = std::map<std::string, size_t>;

class Recorded final : public GraphAlgorithm, public HasOwnDistribution {
 public:
  explicit Recorded(const Config& config) : config_(config), own_(config), base_(*own_.base) {}

  void set_defaults(Config& config) const override { base_.set_defaults(config); }
  void declare(Options& options) override { own_.declare(options); }
  bool offline() const override { return base_.offline(); }
  bool has_central_critic() const override { return base_.has_central_critic(); }
  std::vector<std::string> info_columns() const override { return own_.info_columns; }

  void log_acting(WorkerRank worker, const Clock& clock, Metrics& metrics) const override {
    base_.log_acting(worker, clock, metrics);
  }

  /// The base's defaults may follow from the class's, and must not replace them.
  void suit(Defaults& d) const override {
    set_own_defaults(d);
    base_.suit(d);
    set_own_defaults(d);
  }

  void settle(const Config& config) override {
    base_.settle(config);
    const ReplayPlan* replay = base_.training().replay;
    if (!replay && !own_.replay_columns.empty())
      config.refuse("algorithm.name", "{} has replay_columns, and no replay", config.algorithm_name);
    if (!replay) return;
    replay_ = *replay;
    replay_.columns.insert(replay_.columns.end(), own_.replay_columns.begin(), own_.replay_columns.end());
    for (const std::string& key : own_.info_columns) replay_.columns.push_back(column::info_prefix + key);
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = base_.plan(config);
    if (plan.replay) plan.replay->columns = replay_.columns;
    return plan;
  }

  /// A critic that nothing trains would pass for a trained one.
  ModelSpec model(const Config& /*config*/, const AgentSpec& agent) const override {
    const ModelSpec whole = model_for(agent, false);
    return is_blank(base_) && whole.find_network("critic") && !uses_critic(whole, agent)
               ? model_for(agent, true)
               : whole;
  }

  ProductDistribution distribution(Graph& g) const override {
    if (!own_.overrides("act")) return policy_distribution(g);
    const Stage stage{.config = config_, .base = base_, .graph = &g};
    Performance performance(stage, "act");
    std::optional<Value> action;
    performance.run(json::array({performance.give(&g), true}), [&](const Call& c) { action = c.value(0); });
    action.value().record().outputs.clear();
    action.value().record().defined.clear();
    const auto source = performance.sampled.find(action.value().id());
    if (source == performance.sampled.end())
      fail("the policy has no distribution of actions, since its act returns no sample of one as it is");
    if (!source->second) return policy_distribution(g);
    if (const auto* product = std::get_if<ProductDistribution>(source->second)) return *product;
    ProductDistribution own;
    std::visit([&](const auto& part) { own.add(part); }, *source->second);
    return own;
  }

  Training training() const override { return training_for(nullptr); }
  Value act(Graph& g, bool explore) const override { return act_on(g, explore, nullptr); }
  void explain(Graph& g) const override { perform("explain", &GraphAlgorithm::explain, g); }
  void close(Graph& g) const override { perform("close", &GraphAlgorithm::close, g); }
  void prepare(Graph& g) const override { perform("prepare", &GraphAlgorithm::prepare, g); }
  void loss(Graph& g) const override { perform("loss", &GraphAlgorithm::loss, g); }

  /// Calls each method in every way that a node will, since the class is at hand only now.
  void rehearse(const PolicySpec& policy) const override try {
    rehearse_learning(policy, rehearse_acting(policy.model, policy.agent));
    PolicySpec alone = policy;
    if (const auto view = alone.model.leave_out_other_keys()) alone.agent.observation = view->space;
    // A trained policy may be given only its own keys, and a mask or none.
    for (const bool masked : {false, true}) {
      for (const PolicySpec* own : {&policy, &std::as_const(alone)}) {
        AgentSpec agent = own->agent;
        agent.masked = masked;
        try {
          if (!masked || agent.action.total_choices() > 0 || own == &alone)
            rehearse_acting(own->model, agent);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
          // Whoever uses it so is told then.
        }
      }
    }
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    config_.refuse("algorithm.name", "in {}: {}", config_.algorithm_name, error.what());
  }

 private:
  ModelSpec model_for(const AgentSpec& agent, bool omits_critic) const {
    ModelSpec model;
    if (own_.overrides("model")) {
      const Stage stage{.config = config_, .base = base_, .agent = &agent, .omits_critic = omits_critic};
      Performance performance(stage, "model");
      performance.run(json::array({performance.give(&agent)}),
                      [&](const Call& c) { model = *c.as<std::shared_ptr<ModelSpec>>(0, "a model"); });
    } else {
      model = base_model(base_, config_, agent, omits_critic);
    }
    if (own_.overrides("act") || model.acting_size() == 0) model.end_acting_part();
    return model;
  }

  bool uses_critic(const ModelSpec& model, const AgentSpec& agent) const {
    Record preparing(Record::Phase::preparing), learning(Record::Phase::loss);
    Graph first(preparing, model, agent), second(learning, model, agent);
    prepare(first);
    loss(second);
    const auto calls_it = [&](const graph::Node& node) {
      return node.op == graph::Op::network && model.networks()[node.index].name == "critic";
    };
    return std::ranges::any_of(preparing.nodes(), calls_it) ||
           std::ranges::any_of(learning.nodes(), calls_it);
  }

  void set_own_defaults(Defaults& d) const {
    for (const auto& [key, text] : own_.defaults) {
      const Option* option = config_.options().find(key);
      if (!option) {
        config_.refuse("algorithm.name", "{} has a default for {}, which is no setting{}",
                       config_.algorithm_name, in_quotes(key), suggestion(key, config_.options().keys()));
      }
      // A record may be a stranger's, so it must not choose code or files.
      const bool is_of_learning = key.starts_with("algorithm.") || key.starts_with("model.") ||
                                  key.starts_with("replay.") || key == "workers.envs";
      if (!is_of_learning || option->is_path || key == "algorithm.name" || key == "model.torch" ||
          key == "model.custom")
        config_.refuse("algorithm.name", "{} cannot have a default for {}", config_.algorithm_name, key);
      d.set_anew(key, text);
    }
  }

  Training training_for(const ModelSpec* model) const {
    Training training = base_.training();
    if (own_.overrides("training")) {
      const Stage stage{.config = config_, .base = base_, .model = model};
      Performance(stage, "training").run(json::array(), [&](const Call& c) {
        training = *c.as<std::shared_ptr<Training>>(0, "what super().training() gives");
      });
    }
    if (training.replay) training.replay = &replay_;
    return training;
  }

  Value act_on(Graph& g, bool explore, const Columns* columns) const {
    if (!own_.overrides("act")) return base_.act(g, explore);
    const Stage stage{.config = config_, .base = base_, .graph = &g, .columns = columns};
    Performance performance(stage, "act");
    std::optional<Value> action;
    performance.run(json::array({performance.give(&g), explore}), [&](const Call& c) {
      action = c.value(0);
      if (action->width() != g.agent().action.size() || action->averaged())
        fail("it gave an action of width {} for {}", action->width(), g.agent().action.describe());
    });
    return action.value();
  }

  void perform(const char* method, void (GraphAlgorithm::*of_base)(Graph&) const, Graph& g,
               const Columns* columns = nullptr, bool has_targets = true) const {
    if (!own_.overrides(method)) return (base_.*of_base)(g);
    const Stage stage{
        .config = config_, .base = base_, .graph = &g, .columns = columns, .has_targets = has_targets};
    Performance performance(stage, method);
    performance.run(json::array({performance.give(&g)}), [](const Call& c) {
      if (c.has(0)) fail("it must return nothing; a loss goes to g.minimise, and a column to g.define");
    });
  }

  /// Returns the columns that an exploring policy records.
  Columns rehearse_acting(const ModelSpec& model, const AgentSpec& agent) const {
    const Columns none;
    Columns defined;
    for (const bool explore : {false, true}) {
      Record record(Record::Phase::acting);
      Graph g(record, model, agent);
      act_on(g, explore, &none);
      defined = outputs_of(record);
    }
    Record record(Record::Phase::acting);
    Graph g(record, model, agent);
    perform("explain", &GraphAlgorithm::explain, g, &none);
    return defined;
  }

  void rehearse_learning(const PolicySpec& policy, const Columns& recorded) const {
    const Training training = training_for(&policy.model);
    Columns columns = columns_of_batch(policy.agent, training, recorded);
    // Nothing says how wide those are.
    const bool knows_all = !training.add_columns && training.standardised.empty();
    const bool has_targets = std::ranges::any_of(
        training.groups, [](const ParameterGroup& group) { return group.targets.has_value(); });
    const auto rehearsed = [&](const char* method, auto of_base, Record::Phase phase) {
      Record record(phase);
      Graph g(record, policy.model, policy.agent);
      perform(method, of_base, g, knows_all ? &columns : nullptr, has_targets);
      return record;
    };
    rehearsed("close", &GraphAlgorithm::close, Record::Phase::acting);
    const Columns prepared =
        outputs_of(rehearsed("prepare", &GraphAlgorithm::prepare, Record::Phase::preparing));
    if (training.replay && !prepared.empty())
      fail("prepare needs trajectories, and replay gives single steps");
    for (const auto& [name, width] : prepared) columns[name] = width;
    const Record learning = rehearsed("loss", &GraphAlgorithm::loss, Record::Phase::loss);
    if (!learning.loss) fail("its loss never calls g.minimise");
    if (training.replay && replay_.prioritized() && !learning.errors)
      fail("prioritised replay needs a loss that calls g.prioritise");
  }

  Columns columns_of_batch(const AgentSpec& agent, const Training& training, const Columns& recorded) const {
    Columns columns{{column::action, agent.action.size()}, {column::reward, 1}};
    for (const std::string& key : own_.info_columns) columns[column::info_prefix + key] = 1;
    if (!training.replay) {
      columns.insert({{column::kind, 1}, {column::lane, 1}, {column::time, 1}});
      columns.insert(recorded.begin(), recorded.end());
      return columns;
    }
    columns[column::discount] = 1;
    if (replay_.prioritized()) columns[column::weight] = 1;
    for (const std::string& name : own_.replay_columns) {
      if (!recorded.contains(name)) fail("replay_columns has {}, which act does not define", in_quotes(name));
      columns[name] = recorded.at(name);
    }
    return columns;
  }

  static Columns outputs_of(const Record& record) {
    Columns columns;
    for (const auto& [name, id] : record.outputs) columns[name] = record[id].width;
    return columns;
  }

  const Config& config_;
  Declaration own_;
  GraphAlgorithm& base_;
  ReplayPlan replay_;  ///< The base's, with the class's columns.
};

class RecordedAlgorithms final : public Performer {
 public:
  std::unique_ptr<Algorithm> make(const Config& config) const override {
    return std::make_unique<Recorded>(config);
  }
};

const bool registered = Registry<Performer>::add<RecordedAlgorithms>("recorded", "");

}  // namespace
}  // namespace troupe::recorded
