#pragma once

#include "core/graph/record.hpp"
#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// The algorithm must outlive it.
std::unique_ptr<Learner> make_graph_learner(const LearnerContext& context, const GraphAlgorithm& algorithm,
                                            const Training& training);

/// Reports `model/output_magnitude`, the mean size of the acting network's outputs, and a custom layer's
/// metrics.
void report_model(Graph& g, graph::Record& record);

}  // namespace troupe
