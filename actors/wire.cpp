#include "actors/wire.hpp"

#include "core/support/error.hpp"

namespace troupe::wire {
namespace {

bool has_bytes(caf::deserializer& in, size_t count) {
  const auto* binary = dynamic_cast<const caf::binary_deserializer*>(&in);
  return binary && count <= binary->remaining();
}

}  // namespace

caf::error transfer_length(caf::serializer& out, size_t& length) {
  return out.apply(length);
}

caf::error transfer_length(caf::deserializer& in, size_t& length) {
  if (auto error = in.apply(length)) return error;
  return has_bytes(in, length) ? caf::error() : caf::sec::end_of_stream;
}

caf::error transfer(caf::serializer& out, Array& array) {
  DType type = array.type();
  Shape shape = array.shape();
  if (auto error = transfer(out, type)) return error;
  if (auto error = transfer(out, shape)) return error;
  const auto bytes = array.bytes();
  return bytes.empty() ? caf::error() : out.apply_raw(bytes.size(), const_cast<std::byte*>(bytes.data()));
}

caf::error transfer(caf::deserializer& in, Array& array) {
  DType type{};
  Shape shape;
  if (auto error = transfer(in, type)) return error;
  if (auto error = transfer(in, shape)) return error;
  try {
    if (!has_bytes(in, byte_count(type, shape))) return caf::sec::end_of_stream;
  } catch (const std::exception&) {
    return caf::sec::invalid_argument;
  }
  array = Array(type, std::move(shape));
  return in.apply_raw(array.bytes().size(), array.edit_bytes().data());
}

}  // namespace troupe::wire
