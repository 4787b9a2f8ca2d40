#include "core/config/pickles.hpp"

#include "core/config/config.hpp"
#include "core/options/document.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

/// For a folder where the usual name is taken by a file of the user's.
fs::path spare_file(const Pickle& pickle, const fs::path& folder) {
  return folder / fmt::format("{}.troupe.pickle", pickle.name);
}

}  // namespace

fs::path Pickle::in(const fs::path& folder) const {
  const fs::path spare = spare_file(*this, folder);
  return fs::exists(spare) ? spare : folder / fmt::format("{}.pickle", name);
}

fs::path Pickle::source(const Config& config) const {
  for (const fs::path& folder : config.code_folders) {
    if (fs::exists(in(folder))) return in(folder);
  }
  return {};
}

void keep_pickles(const Config& config, const fs::path& folder) {
  for (const Pickle& pickle : pickles) {
    const std::string named = in_quotes(pickle.reference());
    const fs::path source = config.text_of(pickle.key) == named ? pickle.source(config) : fs::path();
    fs::path file = pickle.in(folder);
    std::error_code missing;
    if (source.empty() || fs::equivalent(source, file, missing)) continue;
    const fs::path earlier = folder / "config.toml";
    const bool is_the_runs =
        fs::exists(earlier) && read_text(earlier, Document::size_limit).find(named) != std::string::npos;
    if (fs::exists(file) && !is_the_runs) file = spare_file(pickle, folder);
    replace_file(file, read_text(source, SIZE_MAX));
  }
}

}  // namespace troupe
