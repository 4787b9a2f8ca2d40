// A layer that Troupe does not have, `model.custom = "swiglu"`: a residual block with a gated linear unit
// (Shazeer 2020). It trains on every back end and under every algorithm, and exports, with no derivative to
// write.

#include <troupe/layers.hpp>

namespace {

using namespace troupe;

Value swiglu(const Scope& s, const Value& observation) {
  constexpr size_t width = 64;
  const Value x = linear(s / "in", observation, width, 1);
  const Value normed = rms_norm(s / "norm", x);
  const Value gated = silu(linear(s / "gate", normed, 2 * width)) * linear(s / "up", normed, 2 * width, 1);
  return x + s.parameter("scale", {width}, {.constant = 0.1F}) * linear(s / "down", gated, width, 1);
}

const bool registered = register_layer("swiglu", "A residual block with a gated linear unit.", swiglu);

}  // namespace
