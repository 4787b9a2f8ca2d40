// An ATen operation that the graph lacks, called by its name.

#include <ATen/core/dispatch/Dispatcher.h>
#include <nlohmann/json.hpp>

#include "core/backends/torch/operations.hpp"
#include "core/support/json.hpp"

namespace troupe::graph {
namespace {

using nlohmann::json;

at::ScalarType type_named(const std::string& name) {
  if (name == "bool") return at::kBool;
  return name.starts_with("int") || name.starts_with("uint") ? at::kLong : at::kFloat;
}

c10::IValue argument_from(const json& given, const c10::TypePtr& type, std::span<const at::Tensor> inputs,
                          int64_t rows) {
  if (given.is_null()) return {};
  if (const auto optional = type->cast<c10::OptionalType>())
    return argument_from(given, optional->getElementType(), inputs, rows);
  if (const auto list = type->cast<c10::ListType>()) {
    c10::impl::GenericList items(list->getElementType());
    for (const json& item : given.is_array() ? given : json::array({given}))
      items.push_back(argument_from(item, list->getElementType(), inputs, rows));
    return items;
  }
  if (given.is_object()) {
    if (given.contains("rows")) return given["rows"].get<int64_t>() * rows;
    if (given.contains("float")) return std::stod(given["float"].get<std::string>());
    if (given.contains("dtype")) return type_named(given["dtype"]);
    const auto index = given.at("input").get<size_t>();
    if (index >= inputs.size()) fail("it has no input {}", index);
    return inputs[index]
        .to(type_named(given.at("type")))
        .reshape(given.at("shape").get<std::vector<int64_t>>());
  }
  if (given.is_string()) return given.get<std::string>();
  if (given.is_boolean()) return given.get<bool>();
  if (type->kind() == c10::TypeKind::TensorType)
    return at::scalar_tensor(given.get<double>(), inputs[0].device());
  return type->kind() == c10::TypeKind::FloatType ? c10::IValue(given.get<double>())
                                                  : c10::IValue(given.get<int64_t>());
}

}  // namespace

struct ForeignCall::Parsed {
  json described;
  c10::OperatorHandle handle;
};

ForeignCall::ForeignCall(const std::string& description) {
  if (description.empty()) {
    fail<UsageError>(
        "this run's encoder calls PyTorch's operations by name; if you trust whoever made it, add --trust, "
        "or "
        "trust=True in Python");
  }
  json described = parse_json(description);
  const c10::OperatorName name(described.at("name"), described.at("overload"));
  const std::optional<c10::OperatorHandle> handle = c10::Dispatcher::singleton().findSchema(name);
  if (!handle) fail<UsageError>("the encoder calls {}, which this libtorch does not have", name.name);
  parsed_ = std::make_shared<Parsed>(Parsed{std::move(described), *handle});
}

at::Tensor ForeignCall::operator()(std::span<const at::Tensor> inputs, int64_t rows) const try {
  const json& given = parsed_->described.at("arguments");
  torch::jit::Stack stack;
  for (const c10::Argument& argument : parsed_->handle.schema().arguments()) {
    stack.push_back(given.contains(argument.name())
                        ? argument_from(given[argument.name()], argument.type(), inputs, rows)
                        : argument.default_value().value_or(c10::IValue()));
  }
  parsed_->handle.callBoxed(stack);
  const auto output = parsed_->described.at("output").get<size_t>();
  return (stack.at(0).isTensorList() ? stack[0].toTensorVector().at(output) : stack.at(output).toTensor())
      .to(at::kFloat);
} catch (const c10::Error& error) {
  fail("the encoder's {} failed: {}", parsed_->handle.schema().name(), error.what_without_backtrace());
}

}  // namespace troupe::graph
