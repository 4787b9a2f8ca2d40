#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/graph/record.hpp"

namespace troupe {

/// The body of a C function that runs records on one row, with the constants and functions that it needs. Its
/// values share one array, `work`.
class CProgram {
 public:
  struct Floats {
    std::string pointer;
    size_t buffer = SIZE_MAX;  ///< Unless it lies outside `work`.
  };
  /// Gives a node that only the caller knows: an input, a parameter or a call.
  using Outside = std::function<Floats(const graph::Node& node, const std::vector<Floats>& inputs)>;

  /// The names of its constants and functions start with `prefix`. It returns `bad_input` for an index that
  /// its table lacks.
  CProgram(std::string prefix, std::string bad_input)
      : prefix_(std::move(prefix)), bad_input_(std::move(bad_input)) {}

  /// Returns the record's outputs.
  std::vector<Floats> write(const graph::Record& record, const Outside& outside);

  Floats constant(std::span<const float> values);
  /// The name of an array of `long`.
  std::string table(std::span<const int64_t> values);
  Floats buffer(size_t size);
  /// `used` has all that it reads and writes.
  void statement(const std::string& text, const std::vector<Floats>& used);
  /// Makes sure that the file has this one of `c_function`'s, and returns its name there.
  std::string function(const char* name);

  struct Text {
    std::string definitions, body;
    size_t work_size = 1;
  };
  Text finish() const;

  static std::string literal(float value);

 private:
  struct Buffer {
    size_t size = 0;
    size_t first = SIZE_MAX, last = 0;  ///< Statements.
  };
  /// An array that is read or written with these steps along the axes of a loop.
  struct Strided {
    Floats floats;
    Shape steps;
  };

  Floats write_node(const graph::Record& record, const graph::Node& node, const std::vector<Floats>& x,
                    const Outside& outside);
  /// `formula` has `{0}` and so on for the operands.
  void loop(const Shape& shape, const Strided& result, const std::string& formula,
            std::vector<Strided> operands);
  Floats elementwise(const graph::Record& record, const graph::Node& node, const std::vector<Floats>& x,
                     const std::string& formula);
  /// A new buffer, which the function takes as its last argument.
  Floats call(const char* name, const std::string& arguments, std::vector<Floats> used, size_t size);
  std::string window_of(const graph::Node& node, const Shape& from);

  std::string prefix_, bad_input_;
  std::string constants_;
  size_t constant_count_ = 0;
  std::set<std::string> functions_;
  std::vector<std::string> statements_;
  std::vector<Buffer> buffers_;
  Floats next_state_;
};

}  // namespace troupe
