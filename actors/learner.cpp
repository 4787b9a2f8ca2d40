#include <algorithm>
#include <deque>

#include <troupe/actors.hpp>

#include "actors/broadcaster.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe {
namespace {

class LearningActor {
 public:
  using Handle = HaltableLearner;

  LearningActor(Handle::pointer self, Workplace place, size_t rank, int64_t generation, std::string device)
      : self_(self),
        place_(std::move(place)),
        spec_(*place_.spec),
        device_(std::move(device)),
        first_generation_(generation),
        pool_(std::make_shared<ThreadPool>(place_.cores().learner_threads)) {
    build({rank, std::max(spec_.config().total_learners(), rank + 1)}, generation);
  }

  Handle::behavior_type make_behavior() {
    return {
        [this](const Ping& ping) { return answer_ping(ping, vitals()); },
        [this](const Join& join) { start(join); },
        [this](const Draw& draw) { take(draw); },
        [this](const GradientPart& part) { take(part); },
        [this](const Audience& audience) { broadcaster_->set_audience(audience), work(); },
        [this](const WeightsTaken& taken) { broadcaster_->on_taken(taken), work(); },
        [this](Tick) { broadcaster_->on_tick(), work(); },
        [this](Continue) { on_continue(); },
        [this](Poll) { return LearnerReport{path_->clock(), take_metrics()}; },
        [this](const Save& request) { save(request.cut); },
        [this](WantWeights) { on_want_weights(); },
        [this](const Halt& order) { halt(order.generation); },
    };
  }

 private:
  enum class Phase : unsigned char { between_draws, between_updates, exchanging };

  bool leads() const { return rank_ == 0; }

  Vitals vitals() const {
    size_t parameters = 0;
    for (const PolicySpec& policy : spec_.policies) parameters += policy.model.size();
    return {static_cast<double>(path_->clock().updates - first_update_), static_cast<double>(draws_.size()),
            lag_, static_cast<double>(sizeof(float) * parameters)};
  }

  Metrics take_metrics() {
    Metrics metrics = std::exchange(unreported_, {});
    metrics.merge(path_->take_metrics());
    metrics.merge(broadcaster_->take_metrics());
    return metrics;
  }

  void build(Partition part, int64_t generation) {
    rank_ = part.rank;
    broadcaster_.reset();
    path_.reset();
    path_ = std::make_unique<UpdatePath>(spec_, part, generation, UpdatePath::Site::learner, device_, pool_);
    broadcaster_ = std::make_unique<Broadcaster>(self_, place_, [this] { return path_->publish(); });
  }

  void start(const Join& join) {
    if (join.generation > first_generation_) {
      unreported_ = leads() ? take_metrics() : Metrics();
      const auto own = std::ranges::find(join.learners, self_->address(), &LearnerActor::address);
      build({static_cast<size_t>(own - join.learners.begin()), join.learners.size()}, join.generation);
    }
    const bool first = learners_.empty();
    generation_ = join.generation;
    learners_ = join.learners;
    shards_ = join.shards;
    exchange_.emplace(
        Partition{rank_, learners_.size()}, generation_,
        [this](size_t to, const GradientPart& part) { post(self_, place_.courier, learners_[to], part); });
    if (!join.state.weights.empty()) path_->restore(join.state);
    path_->load(join.first_weights);
    if (first) first_update_ = path_->clock().updates;
    if (leads()) broadcaster_->publish();
    self_->send(place_.coordinator, Ready{generation_});
  }

  /// An update that is being exchanged is given up. Another learner may have made it, and then has the newer
  /// state.
  void halt(int64_t generation) {
    generation_ = generation;
    if (std::exchange(phase_, Phase::between_draws) != Phase::between_draws) path_->finish();
    draws_.clear();
    exchange_.reset();
    weights_wanted_ = 0;
    in_round_ = false;
    post(self_, place_.courier, place_.coordinator, Halted{generation, path_->state()});
  }

  void take(const Draw& draw) {
    if (draw.generation != generation_) return;
    if (leads()) send_to_others(draw);
    draws_.push_back(draw);
    in_round_ = true;
    work();
  }

  void take(const GradientPart& part) {
    if (exchange_) exchange_->take(part);
    work();
  }

  void on_continue() {
    yielded_ = false;
    work();
  }

  /// The shards have drained, so no round is under way, even one that they cut short.
  void save(int64_t cut) {
    end_round();
    post(self_, place_.courier, place_.coordinator, LearnerSaved{path_->state(), take_metrics(), cut});
  }

  void on_want_weights() {
    ++weights_wanted_;
    if (!in_round_) end_round();
  }

  void end_round() {
    in_round_ = false;
    for (; weights_wanted_ > 0; --weights_wanted_)
      post(self_, place_.courier, place_.coordinator, path_->whole_weights());
  }

  void work() {
    const Stopwatch slice;
    while (!yielded_ && advance()) {
      yielded_ = slice.seconds() >= slice_seconds;
      if (yielded_) self_->send(self_, Continue{});
    }
  }

  /// Does the next piece of work. False if that needs a message first.
  bool advance() {
    if (draws_.empty()) return false;
    if (phase_ == Phase::exchanging) return combine();
    if (phase_ == Phase::between_draws) {
      if (broadcaster_->holds_learner()) return false;
      if (const std::vector<int64_t>& sampled_at = draws_.front().sampled_at; !sampled_at.empty())
        lag_ = static_cast<double>(path_->clock().updates - std::ranges::min(sampled_at));
      path_->begin(draws_.front());
    }
    phase_ = Phase::between_updates;
    if (!path_->pending()) {
      finish_draw();
      return true;
    }
    path_->gradients();
    if (learners_.size() == 1) {
      apply();
      return true;
    }
    exchange_.value().begin(path_->clock().updates, path_->take_gradients());
    phase_ = Phase::exchanging;
    return true;
  }

  bool combine() {
    const std::optional<Share> total = exchange_.value().finish(unreported_);
    if (!total) return false;
    path_->set_gradients(*total);
    apply();
    phase_ = Phase::between_updates;
    return true;
  }

  void apply() {
    path_->apply();
    if (place_.on_update) place_.on_update(*path_, generation_);
  }

  void finish_draw() {
    Feedback feedback = path_->finish();
    const Draw draw = std::move(draws_.front());
    draws_.pop_front();
    phase_ = Phase::between_draws;
    if (!leads()) return;
    fragments_ += draw.sampled_at.size();
    // At the limit no weights go out, so a synchronous run cannot start another round.
    if (path_->at_limit()) {
      const bool by_updates = path_->clock().updates >= spec_.config().stop.updates.value_or(INT64_MAX);
      self_->send(place_.coordinator, LimitReached{by_updates ? "updates" : "env_steps"});
    } else if (draw.publish) {
      broadcaster_->publish(std::exchange(fragments_, 0));
    }
    self_->send(shards_.at(draw.shard), std::move(feedback));
    if (draw.publish || !spec_.plan.samples()) end_round();
  }

  template <class Message>
  void send_to_others(const Message& message) {
    for (size_t rank = 0; rank < learners_.size(); ++rank) {
      if (rank != rank_) post(self_, place_.courier, learners_[rank], message);
    }
  }

  Handle::pointer self_;
  Workplace place_;
  const RunSpec& spec_;
  std::string device_;
  int64_t first_generation_;
  std::shared_ptr<ThreadPool> pool_;
  size_t rank_ = 0;  ///< Among the learners that are there.
  int64_t generation_ = -1;
  std::unique_ptr<UpdatePath> path_;
  std::unique_ptr<Broadcaster> broadcaster_;
  Metrics unreported_;
  std::vector<LearnerActor> learners_;
  std::vector<ReplayActor> shards_;

  std::deque<Draw> draws_;            ///< The shards bound it: each has at most two under way.
  std::optional<Exchange> exchange_;  ///< From a generation's `Join` until the next `Halt`.
  Phase phase_ = Phase::between_draws;
  int64_t first_update_ = 0;
  double lag_ = NAN;
  size_t fragments_ = 0;  ///< Since the last publication.
  int weights_wanted_ = 0;
  bool in_round_ = false;
  bool yielded_ = false;
};

}  // namespace

LearnerActor spawn_learner(caf::actor_system& system, const Workplace& place, size_t rank, int64_t generation,
                           const std::string& device) {
  return spawn_actor<LearningActor>(system, Placement::own_thread, place, rank, generation,
                                    device.empty() ? place.spec->device(rank) : device);
}

}  // namespace troupe
