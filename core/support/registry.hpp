#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

namespace detail {
/// While a plug-in loads: where to say that one of its names is taken.
std::string*& name_clash();
/// One for each type in a process. Compilers disagree on the symbol of a static variable in a template, so
/// a host and the library would each have their own.
void* shared_table(const std::type_info& type, void* (*make)());
}  // namespace detail

/// The names under which each kind of `Base` can be made. Add entries before any run starts: from
/// then on the registry is only read, from many threads.
template <class Base>
class Registry {
 public:
  struct Entry {
    std::string name;
    std::string summary;
    std::function<std::unique_ptr<Base>()> make;
    /// Another entry of the same name takes its place, whichever is added first.
    bool yields = false;
    bool is_from_plugin = false;
  };

  /// Returns true, so that a file can register itself by initialising a constant.
  template <class Derived>
  static bool add(const std::string& name, const std::string& summary) {
    return add({name, summary, [] { return std::make_unique<Derived>(); }});
  }

  static bool add(Entry entry) {
    entry.is_from_plugin = detail::name_clash() != nullptr;
    const Entry* taken = find(entry.name);
    if (taken && entry.yields) return false;
    if (taken && taken->yields) entries().erase(std::string(std::exchange(taken, nullptr)->name));
    if (!taken) return entries().emplace(std::string(entry.name), std::move(entry)).second;
    const std::string text = in_quotes(entry.name) + " is registered twice";
    if (!detail::name_clash()) throw Error(text);
    *detail::name_clash() = text;
    return false;
  }

  /// Ignores case. Null if there is no such name.
  static const Entry* find(std::string_view name) {
    for (const auto& [key, entry] : entries()) {
      if (equal_ignoring_case(key, name)) return &entry;
    }
    return nullptr;
  }

  static std::vector<std::string> names() {
    std::vector<std::string> all;
    for (const auto& entry : entries()) all.push_back(entry.first);
    return all;
  }

 private:
  static std::map<std::string, Entry>& entries() {
    using Table = std::map<std::string, Entry>;
    static void* const all = detail::shared_table(typeid(Registry), []() -> void* { return new Table; });
    return *static_cast<Table*>(all);
  }
};

}  // namespace troupe
