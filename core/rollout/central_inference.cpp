#include "core/rollout/central_inference.hpp"

#include <algorithm>

#include "core/support/thread_pool.hpp"

namespace troupe {
namespace {

/// Copies rows of some of the decisions' columns.
template <auto... columns>
void copy_rows(const Decisions& from, size_t first, Decisions& to, size_t at, size_t rows) {
  const auto copy = [&](auto column) {
    const size_t width = (from.*column).size() / from.streams.size();
    std::copy_n((from.*column).data() + first * width, rows * width, (to.*column).data() + at * width);
  };
  if (rows > 0) (copy(columns), ...);
}

}  // namespace

CentralInference::CentralInference(const RunSpec& spec, const std::string& device, size_t threads)
    : workers_(spec.config().total_workers()) {
  spec.set_up_device(device);
  const auto pool = std::make_shared<ThreadPool>(threads);
  for (const PolicySpec& policy : spec.policies) {
    served_.push_back(
        {spec.algorithm(served_.size())
             .make_policy(
                 {.spec = policy, .explore = true, .workers = workers_, .device = device, .pool = pool}),
         {}});
  }
}

void CentralInference::answer(std::span<Question> questions) {
  const auto version = [](const Question& question) { return question.weights->version; };
  load(*std::ranges::max_element(questions, {}, version)->weights);
  size_t rows = 0;
  for (size_t p = 0; p < served_.size(); ++p) rows += answer(questions, p);
  for (Question& question : questions) question.batch = rows;
}

void CentralInference::load(const Weights& weights) {
  if (loaded_ >= weights.version) return;
  loaded_ = weights.version;
  for (size_t p = 0; p < served_.size(); ++p) served_[p].policy->load(weights.policies.at(p), weights.clock);
}

size_t CentralInference::answer(std::span<Question> questions, size_t policy) {
  using D = Decisions;
  Decisions& batch = served_[policy].batch;
  size_t rows = 0;
  for (const Question& question : questions) rows += question.decisions[policy].rows;
  if (rows == 0) return 0;
  if (batch.streams.size() < rows) {
    batch = served_[policy].policy->make_decisions(rows);
    batch.workers.resize(rows);
  }

  batch.rows = 0;
  for (Question& question : questions) {
    const Decisions& own = question.decisions[policy];
    copy_rows<&D::observations, &D::masks, &D::states>(own, 0, batch, batch.rows, own.rows);
    for (size_t row = 0; row < own.rows; ++row, ++batch.rows) {
      batch.streams[batch.rows] = &question.streams[policy][row];
      batch.workers[batch.rows] = question.worker;
    }
  }
  served_[policy].policy->act(batch);

  size_t first = 0;
  for (Question& question : questions) {
    Decisions& own = question.decisions[policy];
    copy_rows<&D::next_states, &D::actions, &D::env_actions, &D::extras>(batch, first, own, 0, own.rows);
    first += own.rows;
  }
  return rows;
}

}  // namespace troupe
