#include "algorithms/parts/returns.hpp"

#include "core/data/trajectory.hpp"

namespace troupe {
namespace {

Value centred(Graph& g, const Value& x) {
  return x - batch_mean(x, g.is_step());
}

Value variance(Graph& g, const Value& x) {
  return batch_mean(square(centred(g, x)), g.is_step());
}

Value error_under(Graph& g, const Value& reward, const Value& value, double gamma) {
  const Value terminated = equal(g.column(column::kind), static_cast<double>(RowKind::terminated));
  const Value next_value = next_row(where(terminated, 0, value));
  return where(g.is_step(), reward + gamma * next_value - value, 0);
}

}  // namespace

Value td_error(Graph& g, const Value& value, double gamma) {
  return error_under(g, g.column(column::reward), value, gamma);
}

Estimate gae(Graph& g, const Value& value, double gamma, double lambda) {
  return gae(g, g.column(column::reward), value, gamma, lambda);
}

Estimate gae(Graph& g, const Value& reward, const Value& value, double gamma, double lambda) {
  const Value advantage = scan(error_under(g, reward, value, gamma), gamma * lambda * g.is_step());
  return {advantage, advantage + value};
}

Estimate vtrace(Graph& g, const Value& value, const Value& ratio, double gamma, double lambda,
                VTraceLimits limits) {
  const Value delta = td_error(g, value, gamma);
  const Value rho = where(g.is_step(), min(ratio, limits.rho), 0);
  const Value c = where(g.is_step(), min(ratio, limits.c), 0);
  const Value correction = scan(rho * delta, gamma * lambda * c);
  return {delta + gamma * lambda * g.is_step() * next_row(correction), value + correction};
}

Value standardised(Graph& g, const Value& x, double least) {
  return where(g.step_weight() < 1, centred(g, x) / (max(sqrt(variance(g, x)), least) + 1e-8), x);
}

Value explained_variance(Graph& g, const Value& value, const Value& target) {
  const Value total = variance(g, target);
  return where(total > 1e-20, 1 - variance(g, target - value) / total, 0);
}

}  // namespace troupe
