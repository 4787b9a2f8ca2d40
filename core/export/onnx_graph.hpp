#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/data/array.hpp"

namespace troupe {

/// Writes an ONNX model of operator set 17. Values are known by their names.
class OnnxGraph {
 public:
  using Value = std::string;
  /// As ONNX numbers them.
  enum Type : uint8_t { f32 = 1, u8 = 2, i64 = 7, boolean = 9 };

  struct Attribute {
    std::string name;
    std::vector<int64_t> values = {};
    bool is_list = false;
    std::optional<float> real = {};  ///< In place of the values.
  };

  /// `row` is the shape after a first dimension of any size.
  Value input(const std::string& name, Type type, const Shape& row);
  void output(const std::string& name, const Value& value, Type type, const Shape& row);

  Value constant(const Array& array);
  Value op(const std::string& type, const std::vector<Value>& inputs,
           const std::vector<Attribute>& attributes = {});

  /// The whole file.
  std::string model(const std::map<std::string, std::string>& metadata) const;

 private:
  void add_node(const std::string& type, const std::vector<Value>& inputs, const Value& output,
                const std::vector<Attribute>& attributes);
  void describe(uint32_t field, const std::string& name, Type type, const Shape& row);

  std::string graph_;
  size_t values_ = 0;
};

}  // namespace troupe
