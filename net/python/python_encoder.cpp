// `model.torch`, which deploy/python/troupe/encoders/encoders.py calls and imports.

#include <nlohmann/json.hpp>

#include "core/config/pickles.hpp"
#include "core/spec/encoder_probe.hpp"
#include "core/support/json.hpp"
#include "core/support/registry.hpp"
#include "net/python/python_process.hpp"

namespace troupe::net {
namespace {

/// It may fetch pretrained weights.
constexpr double compile_seconds = 3600;

template <class Sequence = std::vector<float>>
Sequence receive(PythonProcess& process, size_t bytes) {
  Sequence whole(bytes / sizeof(typename Sequence::value_type), 0);
  process.receive_into(std::as_writable_bytes(std::span(whole)), compile_seconds);
  return whole;
}

class PythonCompiler final : public EncoderCompiler {
 public:
  TorchEncoder compile(const Config& config, const std::string& inputs) const override {
    PythonProcess process(config,
                          task_text(nlohmann::json{{"task", "encoder"},
                                                   {"callable", config.model.torch},
                                                   {"pickle", pickled_encoder.source(config).string()},
                                                   {"python_path", config.env.python_path},
                                                   {"seed", config.seed},
                                                   {"inputs", inputs}}));
    const Shape sizes = parse_json(as_text(process.receive(compile_seconds)));
    nlohmann::json header = parse_json(receive<std::string>(process, sizes.at(0)));
    const std::string calls = header.at("calls").empty() ? "" : json_text(header["calls"]);
    TorchEncoder encoder{json_text(header.at("description")),
                         Array::of(std::vector<uint8_t>(calls.begin(), calls.end())),
                         receive(process, sizes.at(1))};
    auto numbers = [&, next = size_t{2}]() mutable { return receive(process, sizes.at(next++)); };
    const EncoderProbe probe{header.at("rows"), numbers(), numbers(), numbers(), numbers(), numbers()};
    header["description"]["training"] = header.at("without_noise");
    check_against({json_text(header["description"]), encoder.code, encoder.first_values}, probe);
    return encoder;
  }
};

const bool compiler_registered =
    Registry<EncoderCompiler>::add<PythonCompiler>("python", "Through torch.export.");

}  // namespace
}  // namespace troupe::net
