#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

Targets all_targets() {
  Targets targets = file_targets();
  targets.merge(algorithm_targets());
  targets.merge(machine_targets());
  targets.merge(message_targets());
  return targets;
}

std::vector<Parts> accepted_seeds(const Target& target) {
  std::vector<Parts> seeds = target.seeds();
  if (seeds.empty()) fault("a target has no seed");
  for (const Parts& seed : seeds) must_not_refuse([&] { target.run(seed); });
  return seeds;
}

const fs::path& scratch() {
  static const struct Folder {
    Folder() {
      std::string name = fs::temp_directory_path() / "troupe-fuzz-XXXXXX";
      if (!mkdtemp(name.data())) fault("cannot make a temporary folder");
      path = name;
    }
    ~Folder() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
    fs::path path;
  } folder;
  return folder.path;
}

}  // namespace troupe::fuzz
