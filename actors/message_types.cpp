#include "actors/message_types.hpp"

#include "actors/protocols/all.hpp"

namespace troupe {
namespace {

template <class T>
void collect(T& value, std::vector<Array*>& arrays) {
  if constexpr (std::same_as<T, Array>) {
    arrays.push_back(&value);
  } else if constexpr (HasFields<T>) {
    std::apply([&](auto&... fields) { (collect(fields, arrays), ...); }, value.fields());
  } else if constexpr (requires { requires HasFields<typename T::value_type>; }) {
    for (auto& item : value) collect(item, arrays);
  }
}

}  // namespace

void register_messages(caf::actor_system_config& config) {
  for_each_message_type([&]<class T>(std::type_identity<T>) { register_message<T>(config); });
}

std::vector<Array*> arrays_in(caf::message& message) {
  std::vector<Array*> arrays;
  for_each_message_type([&]<class T>(std::type_identity<T>) {
    if constexpr (HasFields<T>) {
      if (arrays.empty() && message.size() == 1 && message.match_element<T>(0))
        collect(message.get_mutable_as<T>(0), arrays);
    }
  });
  return arrays;
}

}  // namespace troupe
