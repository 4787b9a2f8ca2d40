#include "deploy/cli/rotating_log.hpp"

namespace troupe::cli {

RotatingLog::RotatingLog(fs::path path, const Config& config)
    : path_(std::move(path)),
      most_bytes_(1e6 * config.cluster.log_megabytes),
      kept_(config.cluster.log_files) {
  file_.emplace(path_, File::Mode::append);
}

void RotatingLog::write(std::string_view line) {
  try {
    if (file_ && file_->size() > 0 && static_cast<double>(file_->size() + line.size()) > most_bytes_)
      rotate();
    if (!file_) file_.emplace(path_, File::Mode::append);
    file_->write(line);
  } catch (const Error&) {
    file_.reset();
  }
}

void RotatingLog::rotate() {
  file_.reset();
  const auto name = [this](size_t age) {
    return age == 0 ? path_.string() : fmt::format("{}.{}", path_.string(), age);
  };
  std::error_code missing;
  for (size_t age = kept_; age > 0; --age) fs::rename(name(age - 1), name(age), missing);
}

}  // namespace troupe::cli
