#pragma once

#include <string>
#include <vector>

namespace troupe {

class Config;
class Document;

/// Loads the libraries that a config's `plugins` names, which register what they offer as they load.
/// They are never unloaded. Throws `UsageError`.
void load_plugins(const Document& document);

/// Whether this process has them all already.
bool plugins_are_loaded(const Document& document);

/// Which of the algorithm, the model and the environment a plug-in has registered, by their keys.
std::vector<std::string> keys_from_plugins(const Config& config);

}  // namespace troupe
