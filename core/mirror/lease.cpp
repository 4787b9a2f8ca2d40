#include "core/mirror/lease.hpp"

#include <algorithm>
#include <random>

#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include "core/support/checksum.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

constexpr const char* lease_name = "lease.json";
/// A lease outlasts one renewal that fails.
constexpr double renewals_in_a_lease = 2.5;

/// A folder keeps one for each place that it has been mirrored to.
fs::path file_of_names(const fs::path& run, const std::string& place) {
  return run / mirror_folder_name / (Checksum().add(place).hex() + ".json");
}

uint64_t inode_of(const fs::path& folder) {
  struct stat status{};
  ::stat(folder.c_str(), &status);
  return status.st_ino;
}

/// Without a writer if it is missing, or was cut short.
Lease::Standing read_lease(const std::string& text, double now) try {
  const nlohmann::json lease = parse_json(text);
  // Another machine's clock may be far ahead.
  const double left = std::min(lease.at("until").get<double>() - now, lease.at("seconds").get<double>());
  return {{}, lease.at("writer"), std::max(left, 0.0), text};
} catch (const std::exception&) {
  return {};
}

}  // namespace

Lease::Lease(Remote& remote, MirrorSettings settings, std::function<fs::path()> locate)
    : remote_(remote), settings_(std::move(settings)), locate_(std::move(locate)) {
  std::random_device random;
  own_name_ = fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
  const fs::path file = file_of_names(locate_(), settings_.place);
  if (!fs::exists(file)) return;
  try {
    const nlohmann::json kept = parse_json(read_text(file, json_line_limit));
    names_ = kept.at("names");
    is_a_copy_ = kept.at("inode") != inode_of(locate_());
  } catch (const std::exception& error) {
    fail<UsageError>("{} is damaged: {}; resume in an empty folder, to go on from the mirror", file.string(),
                     error.what());
  }
}

void Lease::look(Errand& errand, const std::function<void(const Standing&)>& then) {
  using Holder = Standing::Holder;
  errand.ask({Remote::Request::Verb::read, lease_name}, [this, &errand, then](const std::string& text) {
    Standing standing = read_lease(text, remote_.now());
    // Some storage shows a file while it is being written, and the writer may be a successor.
    if (standing.writer.empty() && std::exchange(is_held_, false)) fail("its {} has gone", lease_name);
    const bool is_known =
        standing.writer.empty() ? !names_.empty() : std::ranges::count(names_, standing.writer) > 0;
    standing.holder = !is_known    ? Holder::another_run
                      : is_a_copy_ ? Holder::its_original
                                   : Holder::this_folder;
    if (is_known || !standing.writer.empty()) return then(standing);
    errand.ask({Remote::Request::Verb::peek}, [then](const std::string& names) {
      const bool has_lease = ("\n" + names).find(fmt::format("\n{}\n", lease_name)) != std::string::npos;
      then({names.empty() ? Holder::nobody : has_lease ? Holder::another_run : Holder::other_files});
    });
  });
}

void Lease::verify(Errand& errand, const std::function<void()>& then) {
  look(errand, [this, then](const Standing& standing) {
    using Holder = Standing::Holder;
    if (standing.holder == Holder::its_original && standing.seconds_left > 0)
      fail("the run that this folder is a copy of may still be using it");
    if (standing.holder == Holder::another_run || standing.holder == Holder::other_files)
      is_held_ = false, refuse(standing);
    then();
  });
}

void Lease::renew(Errand& errand, bool releases, const std::function<void()>& then) {
  verify(errand, [this, &errand, releases, then] {
    if (std::ranges::count(names_, own_name_) == 0) {
      names_.push_back(own_name_);
      is_a_copy_ = false;
      remember();
    }
    const double seconds = releases ? 0 : renewals_in_a_lease * settings_.renewal_seconds;
    const fs::path folder = locate_() / mirror_folder_name;
    create_folder(folder);
    File(folder / lease_name, File::Mode::overwrite)
        .write(json_text(
            nlohmann::json{{"writer", own_name_}, {"seconds", seconds}, {"until", remote_.now() + seconds}}));
    errand.ask({Remote::Request::Verb::upload, "", folder, {lease_name}}, [this, then](const std::string&) {
      if (names_.size() > 1) names_ = {own_name_}, remember();
      is_held_ = true;
      then();
    });
  });
}

void Lease::inherit(const Standing& standing) {
  names_ = {standing.writer};
  is_a_copy_ = false;
  remember();
}

void Lease::refuse(const Standing& standing) const {
  if (standing.holder == Standing::Holder::other_files)
    fail<UsageError>("it has files that no run has mirrored; choose an empty place");
  fail<UsageError>(
      "it holds {}; to go on from what is there, use --resume with an empty --out, and otherwise choose "
      "another place",
      names_.empty() ? "another run" : "a run that has gone on without this folder");
}

void Lease::remember() const {
  const fs::path run = locate_();
  create_folder(run / mirror_folder_name);
  replace_file(file_of_names(run, settings_.place),
               json_text(nlohmann::json{{"names", names_}, {"inode", inode_of(run)}}));
}

}  // namespace troupe
