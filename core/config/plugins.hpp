#pragma once

namespace troupe {

class Document;

/// Loads the libraries that a config's `plugins` names, which register what they offer as they load.
/// They are never unloaded. Throws `UsageError`.
void load_plugins(const Document& document);

}  // namespace troupe
