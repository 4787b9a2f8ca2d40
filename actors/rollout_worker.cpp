#include <deque>

#include <troupe/actors.hpp>

#include "core/rollout/sampler_team.hpp"

namespace troupe {
namespace {

class RolloutWorker {
 public:
  using Handle = WorkerActor::extend<Takes<Answered>, Takes<Redirect>>;

  RolloutWorker(Handle::pointer self, Workplace place, const WorkerId& id, ReplayActor shard,
                GradientActor gradients, InferenceActor inference)
      : self_(self),
        place_(std::move(place)),
        index_(id.index),
        sampler_(inference ? std::make_unique<SamplerTeam>(*place_.spec, id, place_.cores().worker,
                                                           Sampler::Inference::central)
                           : FragmentSource::make(*place_.spec, id, place_.cores().worker)),
        shard_(std::move(shard)),
        gradients_(std::move(gradients)),
        inference_(std::move(inference)) {}

  Handle::behavior_type make_behavior() {
    return {
        [this](const Ping& ping) { return answer_ping(ping, vitals()); },
        [this](const Sample& sample) { take(sample); },
        [this](const Refresh& refresh) {
          sampler_->offer(newest_ = refresh.weights);
          return Refreshed{index_, newest_.version};
        },
        [this](Continue) { work(); },
        [this](Answered& answered) { on_answer(answered.question); },
        [this](const Redirect& redirect) { shard_ = redirect.shard; },
    };
  }

 private:
  Vitals vitals() const {
    return {env_steps_, static_cast<double>(credits_.size()), lag_, bytes_of(in_use_)};
  }

  void take(const Sample& sample) {
    newest_ = sample.weights;
    // Credit comes back when a fragment is admitted, with the weights of that moment.
    if (!sampled_at_.empty()) {
      lag_ = static_cast<double>(newest_.clock.updates - sampled_at_.front());
      sampled_at_.pop_front();
    }
    credits_.push_back(sample.credit);
    if (credits_.size() == 1) work();
  }

  /// While there is credit, either one `Continue` is on its way, or questions are.
  void work() {
    if (!std::exchange(sampling_, true)) sampler_->begin(credits_.front(), in_use_ = newest_);
    if (inference_) {
      for (size_t group = 0; group < asking().groups(); ++group) ask(group);
      return;
    }
    sampler_->advance(slice_seconds) ? deliver() : self_->send(self_, Continue{});
  }

  Sampler& asking() { return static_cast<SamplerTeam&>(*sampler_).first(); }

  void ask(size_t group) { self_->send(inference_, Ask{asking().ask(group), self_}); }

  void on_answer(Question& answered) {
    const size_t group = answered.group;
    if (asking().follow(std::move(answered))) return ask(group);
    if (asking().full()) deliver();
  }

  void deliver() {
    Fragment fragment = sampler_->finish();
    sampled_at_.push_back(fragment.sampled_at.updates);
    env_steps_ += static_cast<double>(fragment.env_steps);
    gradients_ ? self_->send(gradients_, Differentiate{std::move(fragment), in_use_, shard_})
               : post(self_, place_.courier, shard_, std::move(fragment));
    credits_.pop_front();
    sampling_ = false;
    if (!credits_.empty()) self_->send(self_, Continue{});
  }

  Handle::pointer self_;
  Workplace place_;
  size_t index_;
  std::unique_ptr<FragmentSource> sampler_;
  ReplayActor shard_;
  GradientActor gradients_;
  InferenceActor inference_;
  Weights in_use_;
  Weights newest_;  ///< Taken up between fragments, never inside one.
  std::deque<Credit> credits_;
  std::deque<int64_t> sampled_at_;  ///< Of the fragments whose credit has not come back.
  double lag_ = NAN;
  double env_steps_ = 0;
  bool sampling_ = false;
};

}  // namespace

WorkerActor spawn_rollout_worker(caf::actor_system& system, const Workplace& place, const WorkerId& id,
                                 const ReplayActor& shard, const GradientActor& gradients,
                                 const InferenceActor& inference) {
  return spawn_actor<RolloutWorker>(system, Placement::own_thread, place, id, shard, gradients, inference);
}

}  // namespace troupe
