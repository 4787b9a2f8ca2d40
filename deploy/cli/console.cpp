#include "deploy/cli/console.hpp"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <system_error>

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/algorithm/algorithm.hpp"
#include "core/support/text.hpp"
#include "deploy/cli/events.hpp"
#include "deploy/cli/rotating_log.hpp"

namespace troupe::cli {
namespace {

constexpr const char* clear_line = "\r\x1b[K";
/// The rate that is shown is that of about this long, or of a round if that takes longer.
constexpr double rate_seconds = 5;

void write_to_terminal(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

struct {
  std::mutex mutex;
  std::string node;
  std::optional<RotatingLog> file;
} target;

void print_line(std::string_view prefix, std::string_view text, bool urgent = false) {
  const std::scoped_lock lock(target.mutex);
  const std::string label =
      target.node.empty() ? "" : fmt::format("{:%FT%TZ} {}: ", fmt::gmtime(std::time(nullptr)), target.node);
  // Later lines, such as a traceback's, are indented, so that none can pass for a message of its own.
  std::string line = label + std::string(prefix);
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
    line += printable(text.substr(0, end)) + "\n    ";
  line += printable(text) + "\n";
  if (target.file) target.file->write(line);
  if (!target.file || urgent) write_to_terminal(line);
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool is_live_terminal() {
  const char* term = std::getenv("TERM");
  return !target.file && isatty(STDERR_FILENO) != 0 && (!term || std::string_view(term) != "dumb");
}

}  // namespace

std::string duration(double seconds) {
  if (seconds < 60) return fmt::format("{:.1f}s", seconds);
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e12));
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string count(double number) {
  return std::isfinite(number) ? with_commas(std::llround(number)) : "-";
}

std::string shown_return(double value) {
  if (std::isnan(value)) return "-";
  return std::abs(value) < 10 ? fmt::format("{:.3g}", value) : fmt::format("{:.1f}", value);
}

/// Texts from environments and files could otherwise break the line or drive the terminal.
std::string printable(std::string_view text) {
  std::string line;
  for (const char c : text) line += static_cast<unsigned char>(c) < 0x20 || c == 0x7f ? ' ' : c;
  return line;
}

void label_log(const std::string& node) {
  target.node = node;
}

void log_to_file(const fs::path& file, const Config& config) {
  target.file.emplace(file, config);
}

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void print_error(std::string_view text) {
  if (has_events()) return send_text("error", text);
  print_line("troupe: ", text, true);
}

void print_log(Severity severity, const std::string& text) {
  if (has_events()) return send_text(severity == Severity::warning ? "warning" : "log", text);
  print_line(severity == Severity::warning ? "warning: " : "", text);
}

ProgressDisplay::ProgressDisplay(const Config& config) : config_(config), live_(is_live_terminal()) {}

void ProgressDisplay::announce(const std::string& text) {
  if (!has_events()) log(Severity::info, text);
}

void ProgressDisplay::show(const Report& report) {
  if (has_events()) return;
  const std::scoped_lock lock(mutex_);
  if (std::isfinite(report["evaluation_return"])) evaluated_ = report["evaluation_return"];
  if (first_ && since_shown_.seconds() < (live_ ? 0.05 : 2.0)) return;
  const double seconds = report["seconds"];
  // The run is paused, or has no workers.
  if (first_ && seconds == shown_at_) return;
  if (!first_ || seconds < shown_at_) first_ = report, recent_.clear();
  shown_at_ = seconds;
  if (recent_.empty() || report["env_steps"] != recent_.back().second)
    recent_.emplace_back(seconds, report["env_steps"]);
  while (recent_.size() > 2 && recent_[1].first <= recent_.back().first - rate_seconds) recent_.pop_front();
  since_shown_.lap();
  line_ = describe(report, true);
  live_ ? draw() : print_line("", line_);
}

void ProgressDisplay::log(Severity severity, const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (live_) write_to_terminal(clear_line);
  print_log(severity, text);
  if (live_) draw();
}

void ProgressDisplay::finish(const Report& report) {
  if (has_events()) return;
  const std::scoped_lock lock(mutex_);
  if (live_) write_to_terminal(clear_line);
  line_.clear();
  print_line("", describe(report, false));
}

double ProgressDisplay::recent_rate() const {
  const double span = recent_.back().first - recent_.front().first;
  const bool has_stalled = shown_at_ - recent_.back().first > std::max(2 * span, rate_seconds);
  return has_stalled ? 0 : (recent_.back().second - recent_.front().second) / span;
}

std::string ProgressDisplay::describe(const Report& report, bool with_time_left) const {
  const double seconds = report["seconds"];
  // Over this process's reports, or before there are two, over the whole run.
  const auto rate = [&](const char* name) {
    const bool recent = with_time_left && first_ && seconds > (*first_)["seconds"];
    return recent ? (report[name] - (*first_)[name]) / (seconds - (*first_)["seconds"])
                  : report[name] / seconds;
  };
  const double rate_now = with_time_left && recent_.size() > 1 ? recent_rate() : rate("env_steps");
  const double episode_return = config_.algorithm->offline() ? evaluated_ : report["episode_return"];
  std::string line = fmt::format("{} | {} steps | return {} | {} steps/s", duration(seconds),
                                 count(report["env_steps"]), shown_return(episode_return), count(rate_now));

  const auto& stop = config_.stop;
  double left = stop.seconds ? *stop.seconds - seconds : infinity;
  if (stop.env_steps)
    left = std::fmin(left, (static_cast<double>(*stop.env_steps) - report["env_steps"]) / rate("env_steps"));
  if (stop.updates)
    left = std::fmin(left, (static_cast<double>(*stop.updates) - report["updates"]) / rate("updates"));
  if (with_time_left && std::isfinite(left)) {
    line += fmt::format(" | {}{} left", stop.episode_return ? "at most " : "", duration(std::max(left, 0.0)));
  }
  return line;
}

void ProgressDisplay::draw() {
  write_to_terminal(clear_line + line_.substr(0, terminal_width() - 1));
}

}  // namespace troupe::cli
