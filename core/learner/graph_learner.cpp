#include "core/learner/graph_learner.hpp"

#include <map>
#include <numeric>

#include "core/backends/executor.hpp"
#include "core/learner/kl_control.hpp"
#include "core/learner/minibatches.hpp"
#include "core/learner/optimising_learner.hpp"
#include "core/learner/replayed_minibatches.hpp"
#include "core/learner/resting_loss.hpp"
#include "core/learner/reward_scaler.hpp"
#include "core/learner/standardiser.hpp"

namespace troupe {
namespace {

using graph::Op;
using graph::Program;
using graph::Record;

/// One pass can serve `prepare` and the loss only if every row's activations are kept, up to this many
/// floats.
constexpr size_t most_kept_activations = 1 << 24;

size_t activations_of(const ModelSpec& model) {
  size_t total = 0;
  for (const NetworkSpec& network : model.networks()) total += network.activations();
  return total;
}

class GraphLearner final : public OptimisingLearner {
 public:
  GraphLearner(const LearnerContext& context, const GraphAlgorithm& algorithm, const Training& training)
      : OptimisingLearner(context, training.groups),
        algorithm_(algorithm),
        training_(training),
        minibatches_(training.minibatch_size,
                     spec_.model.trunk().is_recurrent() ? training.sequence_length : 1),
        reward_scaler_(training),
        standardiser_(training.standardised),
        kl_(training.kl, training.kl.starts_low_after_warmup && policy_is_held({})) {
    rate_share_ = kl_.rate_share;
    if (training.replay) replayed_.emplace(*training.replay, spec_.model.trunk().is_recurrent(), shard_);
    if (training.epochs == 0 || training.minibatch_size == 0 || training.sequence_length == 0)
      fail("epochs, minibatch_size and sequence_length must be 1 or more");
    const Record preparing = record_prepare();
    if (training.replay && !preparing.outputs.empty())
      fail("prepare needs trajectories, and replay gives single steps");
    for (const auto& [name, id] : preparing.outputs) prepared_.push_back({name, preparing[id].width, {}});

    const Record loss = with_loss(Record(Record::Phase::loss));
    if (training.replay) check_columns(loss, training.replay->columns);
    executor_ = graph::make_executor(
        {.model = spec_.model,
         .backend = spec_.backend_on(context.device),
         .results = loss.reports.size() + (loss.errors && replayed_ ? replayed_->rows() : 0) + 1,
         .has_targets = has_targets(),
         .device = context.device,
         .threads = context.threads,
         .pool = context.pool,
         .cuda = spec_.cuda});
    std::vector<std::string> metrics;
    metrics.reserve(loss.reports.size());
    for (const Record::Named& report : loss.reports) metrics.push_back(report.name);
    optimise(*executor_, std::move(metrics), kl_.active());
    loss_ = executor_->compile(loss, encoder_);
    if (replayed_) compile_for_replay(loss);
    if (prepared_.empty()) return;
    compile_closing();
    if (unrolls()) compile_unrolling();
    check_targets(preparing);
    // When a trajectory makes just one update, `prepare` and the loss can share their forward passes.
    if (training.epochs == 1 && shard_.count == 1 && !spec_.model.trunk().is_recurrent() &&
        !spec_.model.has_training_mode()) {
      const Record both = with_loss(as_start_of_loss(preparing));
      // It may call networks that the loss alone does not, and so report on more of the model.
      if (std::ranges::equal(both.reports, loss.reports, {}, &Record::Named::name, &Record::Named::name))
        both_ = executor_->compile(both, encoder_);
    }
    prepare_ = executor_->compile(preparing, encoder_);
  }

  void count_rewards(const Readings& readings, Metrics& metrics) override {
    reward_scaler_.count(readings, metrics);
  }
  std::optional<double> reward_unit() const override { return reward_scaler_.unit(); }
  void set_reward_unit(double unit) override { reward_scaler_.set_unit(unit); }

  bool keep_frames(size_t count, size_t bytes) override {
    if (!frames_) frames_ = executor_->make_frame_store(count, bytes);
    return frames_ != nullptr;
  }

  void take_frames(const Batch& frames) override {
    if (!frames_) fail("a draw has only the places of its frames, and the learner keeps none");
    frames_->take(frames);
  }

  size_t prepare(const Batch& data, Metrics& metrics) override {
    data_ = data;
    for (auto& [input, resident] : residents_) resident.reset();
    reward_scaler_.scale(data, rewards_, metrics);
    if (replayed_) {
      has_next_states_ = !advance_ || data.find(column::next_state);
      if (!has_next_states_) run_advance();
      bind(*loss_);
      if (resting_loss_) bind(*resting_loss_);
      return data.rows() / replayed_->rows();
    }
    minibatches_.take(data.view<RowKind>(column::kind));
    if (minibatches_.steps() == 0) return 0;
    standardiser_.add_columns(data_, spec_.agent.observation);
    if (training_.add_columns) training_.add_columns(data_);
    if (close_) run_close();
    if (unroll_) run_unroll();

    const size_t updates = training_.epochs * minibatches_.per_epoch();
    kl_.begin_batch(updates);
    in_one_pass_ =
        both_ && updates == 1 && data.rows() * activations_of(spec_.model) <= most_kept_activations;
    if (prepare_ && !in_one_pass_) run_prepare();
    bind(in_one_pass_ ? *both_ : *loss_);
    return updates;
  }

  void gradients(size_t minibatch, const Clock& clock) override {
    graph::Feed feed{.clock = clock, .resting = resting()};
    size_t steps = 0;
    if (replayed_) {
      steps = replayed_->choose(data_, minibatch, rows_, feed);
    } else {
      steps = minibatches_.choose(minibatch, shard_, rng_, rows_);
      feed.sequences_by_step = minibatches_.sequences_by_step();
    }
    feed.weight = 1 / static_cast<float>(steps);
    feed.rows = in_one_pass_ ? data_.rows() : rows_.size();
    feed.picked = in_one_pass_ ? nullptr : rows_.data();

    Program& loss = in_one_pass_ ? *both_ : resting_loss_ && all_rest() ? *resting_loss_ : *loss_;
    if (!loss.noise.empty()) feed.noise_key = rng_.next();
    loss.run(feed);
  }

  void apply(const Clock& clock, Metrics& metrics) override {
    OptimisingLearner::apply(clock, metrics);
    if (replayed_) replayed_->put_in_order(OptimisingLearner::errors(), errors_);
    if (!kl_.active()) return;
    kl_.observe(result("kl"), policy_is_held(clock));
    rate_share_ = kl_.rate_share;
  }

  std::span<const float> errors() const override { return errors_; }

  bool had_enough() const override { return kl_.had_enough(); }

  Batch state() const override {
    Batch state = OptimisingLearner::state();
    if (kl_.adapts()) state.add("rate_share", Array::scalar(rate_share_));
    standardiser_.save(state);
    reward_scaler_.save(state);
    return state;
  }

  void restore(const Batch& state) override {
    OptimisingLearner::restore(state);
    standardiser_.restore(state);
    if (const Array* share = state.find("rate_share"); share && kl_.adapts()) {
      rate_share_ = kl_.rate_share = share->value<double>();
      if (!(rate_share_ > 0 && rate_share_ <= 1))
        fail("the saved share of the learning rate is {}", rate_share_);
    }
    reward_scaler_.restore(state);
  }

 private:
  /// A column that a program makes from the batch. It stays with the executor.
  struct Prepared {
    std::string name;
    size_t width;
    graph::Source source;
  };

  static constexpr std::string_view reported = "report/";

  Graph graph_on(Record& record) const { return {record, spec_.model, spec_.agent}; }
  bool policy_is_held(const Clock& clock) const {
    return training_.groups[0].rate_share.at(clock.env_steps) == 0;
  }
  bool unrolls() const { return training_.unrolls_in_prepare && spec_.model.trunk().is_recurrent(); }

  /// What it reports becomes columns too, which the loss passes on with its own metrics.
  Record record_prepare() const {
    Record record(Record::Phase::preparing);
    record.features_given = unrolls();
    Graph g = graph_on(record);
    algorithm_.prepare(g);
    for (const auto& [name, id] : std::exchange(record.reports, {}))
      g.define(std::string(reported) + name, {record, id});
    return record;
  }

  Record with_loss(Record record) const {
    Graph g = graph_on(record);
    if (replayed_ && spec_.model.trunk().is_recurrent()) record.counted = g.column(column::trained).id();
    algorithm_.loss(g);
    if (!record.loss) fail("the algorithm's loss never calls Graph::minimise");
    report_model(g, record);
    for (const Prepared& column : prepared_) {
      if (column.name.starts_with(reported))
        g.report(column.name.substr(reported.size()), g.column(column.name));
    }
    const bool prioritized = training_.replay && training_.replay->prioritized();
    if (prioritized && !record.errors) fail("prioritised replay needs a loss that calls Graph::prioritise");
    if (!prioritized) record.errors.reset();
    check_targets(record);
    return record;
  }

  /// Replay must store the columns of `act` that the loss reads, and can store no others.
  void check_columns(const Record& loss, std::span<const std::string> stored) const {
    Record acting(Record::Phase::acting);
    Graph g = graph_on(acting);
    algorithm_.act(g, true);
    for (const std::string& name : stored) {
      if (!acting.defined.contains(name) && !name.starts_with(column::info_prefix))
        fail("replay is to store the column {}, which act does not define", in_quotes(name));
    }
    for (const Record::Input& input : loss.inputs) {
      if (acting.defined.contains(input.name) && std::ranges::count(stored, input.name) == 0)
        fail("the loss reads the column {} of act; list it in ReplayPlan::columns", in_quotes(input.name));
    }
  }

  Record as_start_of_loss(Record record) const {
    record.outputs.clear();
    record.phase = Record::Phase::loss;
    record.counted = graph_on(record).is_step().id();
    return record;
  }

  void check_targets(const Record& record) const {
    for (graph::Id id = 0; id < record.size(); ++id) {
      const graph::Node& node = record[id];
      if (node.at != At::target) continue;
      const auto check = [&](const auto& part) {
        if (!has_targets(part.offset))
          fail("{} is taken at its target, and no parameter group keeps one for it", in_quotes(part.name));
      };
      node.op == Op::network ? check(spec_.model.networks()[node.index])
                             : check(spec_.model.tensors()[node.index]);
    }
  }

  graph::Source in_batch(const Record::Input& input) {
    const bool is_next = input.name == column::next_observation;
    if (frames_ && (is_next || input.name == column::observation) && !data_.find(input.name)) {
      graph::Source gathered = frames_->observations(is_next);
      gathered.type = spec_.agent.observation.stored_dtype();
      return gathered;
    }
    graph::Source source = graph::source_in(data_, input, spec_.agent.observation);
    if (input.name == column::reward && !rewards_.empty()) source.data = rewards_.data();
    // All the images of an observation lie in one column.
    source.resident = &residents_[{input.name, input.op == Op::pixels ? 0 : input.width, input.op}];
    return source;
  }

  void bind(Program& program) {
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      const Record::Input& input = program.inputs[i];
      const auto among = [&](const std::vector<Prepared>& columns) {
        const auto found = std::ranges::find(columns, input.name, &Prepared::name);
        return found == columns.end() ? nullptr : &*found;
      };
      const Prepared* made = &program == loss_.get() ? among(prepared_) : nullptr;
      if (!made && &program != close_.get()) made = among(closed_);
      if (unroll_ && input.name == features_.name) made = &features_;
      if (!has_next_states_ && input.name == next_states_.name) made = &next_states_;
      if (made && made->width != input.width)
        fail("the column {} has width {}, not {}", in_quotes(input.name), made->width, input.width);
      program.bind(i, made ? made->source : in_batch(input));
    }
  }

  void compile_for_replay(const Record& loss) {
    if (std::optional<RestingLoss> own = resting_loss(loss, spec_.model, periodic())) {
      resting_loss_ = executor_->compile(own->record, encoder_);
      paused_ = std::move(own->paused);
    }
    if (std::ranges::count(loss.inputs, column::next_state, &Record::Input::name) == 0) return;
    Record record(Record::Phase::acting);
    Graph g = graph_on(record);
    define_next_state(g, record);
    next_states_ = {column::next_state, spec_.model.trunk().state_size(), {}};
    advance_ = executor_->compile(record, encoder_);
  }

  /// A data set has no states. Its next observations go on from what each sequence's first step leaves, or
  /// they would miss what only an episode's start shows.
  void run_advance() {
    rows_.clear();
    for (size_t row = 0; row < data_.rows(); row += training_.replay->sequence_rows())
      rows_.push_back(static_cast<uint32_t>(row));
    bind(*advance_);
    advance_->run({.rows = rows_.size(), .picked = rows_.data()});
    zeros_.resize(data_.rows() * next_states_.width);
    const graph::Source others{zeros_.data(), DType::f32, data_.rows()};
    next_states_.source = advance_->output(0, &others);
  }

  void compile_closing() {
    Record record(Record::Phase::acting);
    Graph g = graph_on(record);
    algorithm_.close(g);
    if (!record.noise.empty() || !record.schedules.empty() || !record.by_worker.empty())
      fail("close can use neither noise nor scheduled numbers");
    for (const auto& [name, id] : record.outputs) {
      if (record[id].width != 1)
        fail("the column {} of close has width {}, not 1", in_quotes(name), record[id].width);
      closed_.push_back({name, 1, {}});
    }
    if (!closed_.empty()) close_ = executor_->compile(record, encoder_);
  }

  /// Makes copies of the batch's columns whose closing rows are filled in.
  void run_close() {
    const auto kind = data_.view<RowKind>(column::kind);
    rows_.clear();
    for (uint32_t row = 0; row < kind.size(); ++row) {
      if (kind[row] != RowKind::step) rows_.push_back(row);
    }
    bind(*close_);
    close_->run({.rows = rows_.size(), .picked = rows_.data()});
    for (size_t i = 0; i < closed_.size(); ++i) {
      const graph::Source steps = in_batch({closed_[i].name, 1});
      if (steps.type != DType::f32) fail("close defines {}, which act did not", in_quotes(closed_[i].name));
      closed_[i].source = close_->output(i, &steps);
    }
  }

  void compile_unrolling() {
    Record record(Record::Phase::preparing);
    Graph g = graph_on(record);
    const Value features = g.features(g.observation());
    features_ = {Record::features_column, features.width(), {}};
    g.define(features_.name, features);
    unroll_ = executor_->compile(record, encoder_);
  }

  /// Gives every row the features that the loss will find for it.
  void run_unroll() {
    minibatches_.choose_all(data_.view<RowKind>(column::kind), rows_);
    bind(*unroll_);
    unroll_->run({.rows = rows_.size(),
                  .picked = rows_.data(),
                  .sequences_by_step = minibatches_.sequences_by_step()});
    zeros_.resize(data_.rows() * features_.width);
    const graph::Source others{zeros_.data(), DType::f32, data_.rows()};
    features_.source = unroll_->output(0, &others);
  }

  void run_prepare() {
    bind(*prepare_);
    prepare_->run({.rows = data_.rows(), .weight = 1 / static_cast<float>(minibatches_.steps())});
    for (size_t i = 0; i < prepared_.size(); ++i) prepared_[i].source = prepare_->output(i);
  }

  const GraphAlgorithm& algorithm_;
  Training training_;
  Minibatches minibatches_;
  std::optional<ReplayedMinibatches> replayed_;
  std::vector<float> errors_;
  RewardScaler reward_scaler_;
  Standardiser standardiser_;
  KlControl kl_;
  std::vector<float> rewards_;  ///< Empty unless they are scaled.
  std::vector<Prepared> closed_, prepared_;
  Prepared features_{}, next_states_{};
  std::vector<float> zeros_;
  std::map<Record::Input, std::any> residents_;  ///< The batch's columns on the device.
  std::unique_ptr<graph::Executor> executor_;
  std::unique_ptr<graph::FrameStore> frames_;
  std::unique_ptr<Program> close_, unroll_, prepare_, loss_, both_, resting_loss_, advance_;
  bool has_next_states_ = true;  ///< Whether the draw has that column.
  bool in_one_pass_ = false;
};

}  // namespace

std::unique_ptr<Learner> make_graph_learner(const LearnerContext& context, const GraphAlgorithm& algorithm,
                                            const Training& training) {
  return std::make_unique<GraphLearner>(context, algorithm, training);
}

void report_model(Graph& g, Record& record) {
  const ModelSpec& model = g.model();
  const auto first_call = [&](std::string_view network) -> std::optional<graph::Id> {
    for (graph::Id id = 0; id < record.size(); ++id) {
      const graph::Node& node = record[id];
      if (node.op == Op::network && node.at == At::current && model.networks()[node.index].name == network)
        return id;
    }
    return std::nullopt;
  };
  if (const auto acting = first_call(model.greedy.network))
    g.report("model/output_magnitude", abs(Value(record, *acting)));
  const auto trunk = first_call(TrunkSpec::name);
  for (size_t i = 0; trunk && i < model.trunk().metrics.size(); ++i)
    g.report("model/" + model.trunk().metrics[i],
             record.add({.op = Op::custom_metric, .inputs = {*trunk}, .index = i}));
}

}  // namespace troupe
