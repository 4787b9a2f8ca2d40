#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "core/data/batch.hpp"
#include "core/data/space.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// A user's `torch.nn.Module`, compiled to TorchScript. A model can be laid out from its description alone,
/// so only running it needs the code.
struct TorchEncoder {
  static constexpr const char* layer_name = "model.torch";

  /// JSON: `features`, and `tensors`, each with its `name` and `shape`.
  std::string description;
  /// Empty where it was saved, and is not trusted.
  Array code;
  /// Of those tensors, one after another. Empty where it was saved.
  std::vector<float> first_values;

  /// Adds its tensors to the model.
  static LayerSpec declare(const std::shared_ptr<const TorchEncoder>& encoder, ModelSpec& model);
};

/// JSON that says where an observation's parts lie among a model's inputs.
std::string encoder_inputs(const Space& observation);

/// To and from a checkpoint's files, as bytes under their names.
Batch encoder_files(const TorchEncoders& encoders);
TorchEncoders encoders_in(const Batch& files, bool with_code);

/// Makes sure that the config has an encoder for this observation. Throws `UsageError`.
void need_encoder(Config& config, const Space& observation);

/// Calls `model.torch`. `net/` registers one.
class EncoderCompiler {
 public:
  virtual ~EncoderCompiler() = default;
  virtual TorchEncoder compile(const Config& config, const std::string& inputs) const = 0;
};

}  // namespace troupe
