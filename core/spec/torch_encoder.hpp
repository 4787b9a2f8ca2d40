#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "core/data/batch.hpp"
#include "core/data/space.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// A user's `torch.nn.Module`, imported into the graph. Release 0.2 saved it as TorchScript instead. A model
/// can be laid out from its description alone, so only running it needs any code.
struct TorchEncoder {
  /// JSON: a layer as `described_layer` takes it, with the names of its `foreign` operations. For
  /// TorchScript, `features` and `tensors`.
  std::string description;
  /// The calls of those operations, or the archive. Empty where it was saved, and is not trusted.
  Array code;
  /// Of its tensors, one after another. Empty where it was saved.
  std::vector<float> first_values;

  /// Makes it the trunk's next layer.
  static void add_to(const std::shared_ptr<const TorchEncoder>& encoder, NetworkSpec& trunk,
                     ModelSpec& model);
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
