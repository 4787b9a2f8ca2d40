#pragma once

// Distributions over actions, on the graph. Policies and losses use the same ones.

#include <memory>
#include <optional>
#include <vector>

#include <troupe/graph.hpp>

namespace troupe {

class Distribution {
 public:
  struct Sample {
    Value action;
    Value log_prob;
  };

  virtual ~Distribution() = default;

  /// The width of an action. A choice is its index.
  virtual size_t size() const = 0;
  /// Each call draws anew. A continuous action is reparameterised, so a gradient passes through it.
  virtual Sample sample(Graph& g) const = 0;
  /// The greedy action.
  virtual Value mode() const = 0;
  virtual Value log_prob(const Value& action) const = 0;
  virtual Value entropy() const = 0;
};

/// One of several choices, with probability 0 for those that a mask forbids.
class Categorical final : public Distribution {
 public:
  explicit Categorical(const Value& logits, const std::optional<Value>& mask = {});

  size_t size() const override { return 1; }
  Sample sample(Graph& g) const override;
  Value mode() const override;
  Value log_prob(const Value& action) const override;
  Value entropy() const override;
  /// Of every choice.
  Value log_probs() const;

 private:
  Value logits_;
};

/// Independent normal numbers.
class Gaussian final : public Distribution {
 public:
  /// The two have one width.
  Gaussian(const Value& mean, const Value& log_std);

  size_t size() const override { return mean_.width(); }
  Sample sample(Graph& g) const override;
  Value mode() const override { return mean_; }
  Value log_prob(const Value& action) const override;
  Value entropy() const override;
  /// The sample that this standard normal noise makes.
  Sample with_noise(const Value& z) const;
  Value log_std() const { return log_std_; }

 private:
  Value mean_;
  Value log_std_;
};

/// A Gaussian passed through tanh (Haarnoja et al. 2018, appendix C).
class SquashedGaussian final : public Distribution {
 public:
  /// The means, and then the logs of the standard deviations, which are held between -10 and 2.
  explicit SquashedGaussian(const Value& outputs);

  size_t size() const override { return inner_.size(); }
  Sample sample(Graph& g) const override;
  Value mode() const override;
  /// An action on a bound is moved in to 0.999, since tanh never reaches 1.
  Value log_prob(const Value& action) const override;
  /// Throws: it has no closed form. Minus a sample's log-probability estimates it.
  Value entropy() const override;
  Sample with_noise(const Value& z) const;
  const Gaussian& inner() const { return inner_; }

 private:
  Gaussian inner_;
};

/// Independent parts, whose actions follow one another.
class ProductDistribution final : public Distribution {
 public:
  template <class Part>
  void add(Part part) {
    parts_.push_back(std::make_shared<Part>(std::move(part)));
  }
  const std::vector<std::shared_ptr<const Distribution>>& parts() const { return parts_; }

  size_t size() const override;
  Sample sample(Graph& g) const override;
  Value mode() const override;
  Value log_prob(const Value& action) const override;
  Value entropy() const override;

 private:
  std::vector<std::shared_ptr<const Distribution>> parts_;
};

/// The index of the first of the highest scores that the mask allows.
Value best_allowed(const Value& scores, const std::optional<Value>& mask);

}  // namespace troupe
