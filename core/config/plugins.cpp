#include "core/config/plugins.hpp"

#include <algorithm>

#include <dlfcn.h>
#include <troupe/env.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"
#include "core/model/custom_model.hpp"
#include "core/model/registered_layer.hpp"
#include "core/options/document.hpp"
#include "core/support/registry.hpp"

namespace troupe {
namespace {

std::vector<std::string> plugins_of(const Document& document) {
  std::vector<std::string> paths;
  document.read(Option("plugins", &paths, "").as_path());
  return paths;
}

template <class Base>
bool is_from_plugin(const std::string& name) {
  const auto* entry = Registry<Base>::find(name);
  return entry && entry->is_from_plugin;
}

}  // namespace

std::vector<std::string> keys_from_plugins(const Config& config) {
  std::vector<std::string> keys;
  if (is_from_plugin<Algorithm>(config.algorithm_name)) keys.emplace_back("algorithm.name");
  if (is_from_plugin<CustomModel>(config.model.custom) ||
      is_from_plugin<RegisteredLayer>(config.model.custom))
    keys.emplace_back("model.custom");
  if (is_from_plugin<EnvFactory>(config.env.id)) keys.emplace_back("env.id");
  return keys;
}

bool plugins_are_loaded(const Document& document) {
  return std::ranges::all_of(plugins_of(document), [](const std::string& path) {
    return ::dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
  });
}

void load_plugins(const Document& document) {
  for (const std::string& path : plugins_of(document)) {
    // An exception could not get out of a library's initialisers.
    std::string clash;
    detail::name_clash() = &clash;
    void* loaded = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    detail::name_clash() = nullptr;
    // Nor do they run again when it is named a second time.
    static std::map<void*, std::string> clashes;
    if (!clash.empty()) clashes[loaded] = clash;
    if (clashes.contains(loaded)) clash = clashes.at(loaded);
    if (!loaded || !clash.empty())
      fail<UsageError>("{}: cannot load the plug-in {}: {}", document.origin("plugins"), path,
                       loaded ? clash : ::dlerror());
  }
}

}  // namespace troupe
