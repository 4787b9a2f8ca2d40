#include <cmath>
#include <limits>
#include <numbers>

#include <troupe/distributions.hpp>

#include "core/support/error.hpp"

namespace troupe {
namespace {

/// Finite, so that a forbidden choice adds 0 to the entropy, and not NaN.
constexpr double forbidden_logit = -1e9;
constexpr double half_log_two_pi = 0.9189385332046727;

Value normal_log_density(const Value& z, const Value& log_std) {
  return sum(-0.5 * square(z) - (log_std + half_log_two_pi));
}

/// The log of tanh's derivative, in a form that does not round to log 0.
Value log_tanh_derivative(const Value& u) {
  const Value distance = abs(u);
  return sum(2 * (std::numbers::ln2 - distance - log(1 + exp(-2 * distance))));
}

Gaussian halves_of(const Value& outputs) {
  if (outputs.width() % 2 != 0)
    fail("a squashed Gaussian needs two outputs for each action, and has {}", outputs.width());
  const size_t size = outputs.width() / 2;
  return {slice(outputs, 0, size), clamp(slice(outputs, size, size), -10, 2)};
}

Value total_of(const std::vector<Value>& terms) {
  return sum(concatenate(terms));
}

}  // namespace

Categorical::Categorical(const Value& logits, const std::optional<Value>& mask)
    : logits_(mask ? where(*mask, logits, forbidden_logit) : logits) {}

/// By the Gumbel-max trick.
Distribution::Sample Categorical::sample(Graph& g) const {
  const Value action = argmax(log_probs() - log(-log(g.uniform(logits_.width()))));
  return {action, log_prob(action)};
}

Value Categorical::mode() const {
  return argmax(logits_);
}

Value Categorical::log_prob(const Value& action) const {
  return gather(log_probs(), action);
}

Value Categorical::entropy() const {
  return -sum(exp(log_probs()) * log_probs());
}

Value Categorical::log_probs() const {
  return log_softmax(logits_);
}

Gaussian::Gaussian(const Value& mean, const Value& log_std) : mean_(mean), log_std_(log_std) {
  if (mean.width() != log_std.width())
    fail("a Gaussian has {} means and {} standard deviations", mean.width(), log_std.width());
}

Distribution::Sample Gaussian::sample(Graph& g) const {
  return with_noise(g.normal(size()));
}

Distribution::Sample Gaussian::with_noise(const Value& z) const {
  return {mean_ + exp(log_std_) * z, normal_log_density(z, log_std_)};
}

Value Gaussian::log_prob(const Value& action) const {
  return normal_log_density((action - mean_) * exp(-log_std_), log_std_);
}

Value Gaussian::entropy() const {
  return sum(log_std_ + (half_log_two_pi + 0.5));
}

SquashedGaussian::SquashedGaussian(const Value& outputs) : inner_(halves_of(outputs)) {}

Distribution::Sample SquashedGaussian::sample(Graph& g) const {
  return with_noise(g.normal(size()));
}

Distribution::Sample SquashedGaussian::with_noise(const Value& z) const {
  const auto [u, log_density] = inner_.with_noise(z);
  return {tanh(u), log_density - log_tanh_derivative(u)};
}

Value SquashedGaussian::mode() const {
  return tanh(inner_.mode());
}

Value SquashedGaussian::log_prob(const Value& action) const {
  const Value inside = clamp(action, -0.999, 0.999);
  const Value u = 0.5 * log((1 + inside) / (1 - inside));
  return inner_.log_prob(u) - log_tanh_derivative(u);
}

Value SquashedGaussian::entropy() const {
  fail("a squashed Gaussian's entropy has no closed form; take minus the log_prob of a sample");
}

size_t ProductDistribution::size() const {
  size_t total = 0;
  for (const auto& part : parts_) total += part->size();
  return total;
}

Distribution::Sample ProductDistribution::sample(Graph& g) const {
  std::vector<Value> actions, log_probs;
  for (const auto& part : parts_) {
    const Sample drawn = part->sample(g);
    actions.push_back(drawn.action);
    log_probs.push_back(drawn.log_prob);
  }
  return {concatenate(actions), total_of(log_probs)};
}

Value ProductDistribution::mode() const {
  std::vector<Value> modes;
  modes.reserve(parts_.size());
  for (const auto& part : parts_) modes.push_back(part->mode());
  return concatenate(modes);
}

Value ProductDistribution::log_prob(const Value& action) const {
  std::vector<Value> terms;
  size_t first = 0;
  for (const auto& part : parts_) {
    terms.push_back(part->log_prob(slice(action, first, part->size())));
    first += part->size();
  }
  return total_of(terms);
}

Value ProductDistribution::entropy() const {
  std::vector<Value> terms;
  terms.reserve(parts_.size());
  for (const auto& part : parts_) terms.push_back(part->entropy());
  return total_of(terms);
}

Value best_allowed(const Value& scores, const std::optional<Value>& mask) {
  return argmax(mask ? where(*mask, scores, -std::numeric_limits<double>::infinity()) : scores);
}

}  // namespace troupe
