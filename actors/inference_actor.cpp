#include <troupe/actors.hpp>

#include "core/rollout/central_inference.hpp"

namespace troupe {
namespace {

class Inference {
 public:
  using Handle = InferenceActor;

  Inference(Handle::pointer self, std::shared_ptr<const RunSpec> spec, const std::string& device,
            size_t threads)
      : self_(self), spec_(std::move(spec)), inference_(*spec_, device, threads) {}

  Handle::behavior_type make_behavior() {
    return {
        [this](const Ping& ping) { return answer_ping(ping, vitals_); },
        [this](Ask& ask) { queue(ask); },
        [this](Continue) { answer(); },
    };
  }

 private:
  /// `Continue` goes behind whatever is in the mailbox. So a batch is all that came during the last one, and
  /// nobody is waited for.
  void queue(Ask& ask) {
    if (questions_.empty()) self_->send(self_, Continue{});
    questions_.push_back(std::move(ask.question));
    askers_.push_back(std::move(ask.asker));
  }

  void answer() {
    inference_.answer(questions_);
    vitals_.work += static_cast<double>(questions_[0].batch);
    vitals_.queue = static_cast<double>(questions_.size());
    vitals_.memory = bytes_of(*questions_[0].weights);
    for (size_t i = 0; i < questions_.size(); ++i)
      self_->send(askers_[i], Answered{std::move(questions_[i])});
    questions_.clear();
    askers_.clear();
  }

  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  CentralInference inference_;
  std::vector<Question> questions_;
  std::vector<Asker> askers_;
  Vitals vitals_;
};

}  // namespace

InferenceActor spawn_inference(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                               const std::string& device, size_t threads) {
  return spawn_actor<Inference>(system, Placement::own_thread, spec, device, threads);
}

}  // namespace troupe
