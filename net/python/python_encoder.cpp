// `model.torch`, which deploy/python/troupe/encoders/encoders.py calls and compiles.

#include <nlohmann/json.hpp>

#include "core/config/pickles.hpp"
#include "core/spec/torch_encoder.hpp"
#include "core/support/json.hpp"
#include "core/support/registry.hpp"
#include "net/python/python_process.hpp"

namespace troupe::net {
namespace {

/// It may fetch pretrained weights.
constexpr double compile_seconds = 3600;

void receive_into(PythonProcess& process, std::span<std::byte> rest) {
  while (!rest.empty()) {
    const auto piece = process.receive(compile_seconds);
    if (piece.size() > rest.size()) fail("the bridge sent more than it announced");
    std::ranges::copy(piece, rest.begin());
    rest = rest.subspan(piece.size());
  }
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
    const nlohmann::json answer = parse_json(as_text(process.receive(compile_seconds)));
    TorchEncoder encoder{json_text(answer.at("description")),
                         Array(DType::u8, {answer.at("code_bytes").get<size_t>()}),
                         std::vector<float>(answer.at("numbers").get<size_t>())};
    receive_into(process, encoder.code.edit_bytes());
    receive_into(process, std::as_writable_bytes(std::span(encoder.first_values)));
    return encoder;
  }
};

const bool compiler_registered = Registry<EncoderCompiler>::add<PythonCompiler>("python", "TorchScript.");

}  // namespace
}  // namespace troupe::net
