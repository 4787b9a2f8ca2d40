#pragma once

#include <troupe/env.hpp>

namespace troupe {

class Config;
class FragmentSource;
class RunSpec;
struct WorkerId;

/// Stands for environments that live in other programs. `net/` registers them.
class EnvAdapter : public EnvFactory {
 public:
  static constexpr const char* python = "python";
  static constexpr const char* external = "external";
  static constexpr const char* host = "host";
  static constexpr const char* none = "none";  ///< That of an offline run whose config names no environment.
  static constexpr std::string_view gymnasium_prefix = "gymnasium:";
  static constexpr std::string_view envpool_prefix = "envpool:";

  /// Like `maker`, for a trial, in which
  /// the environment looks for faults that only it can see. An error that a setting would cure ends in
  /// `; set KEY = VALUE`.
  virtual EnvMaker trial_maker(size_t count) const { return maker(count); }

  /// Like `maker`, with the copies dealt out to that many processes, where it has any.
  virtual EnvMaker spread_maker(size_t count, size_t /*processes*/) const { return maker(count); }

  /// For a config that is revised: it may use a simulator that the `earlier` one has made and left.
  virtual void succeed(const EnvFactory& /*earlier*/) {}

  /// Throws `UsageError` unless this machine has what a worker will need.
  virtual void check_machine() const {}

  /// Before a node's first worker is made. A spec can serve one run after another. `place` is the same for a
  /// run and those that resume it.
  virtual void begin_run(const std::shared_ptr<const RunSpec>& /*spec*/, const std::string& /*place*/,
                         bool /*fresh*/) const {}
  /// After its last worker has gone: what that left uncounted.
  virtual Metrics end_run() const { return {}; }

  /// For episodes that somebody else plays: what a worker has in place of a `Sampler`.
  virtual std::unique_ptr<FragmentSource> serve(const RunSpec& spec, const WorkerId& id) const = 0;

  const Config* config = nullptr;  ///< Set before `declare`, and read by the time of any other call.
};

}  // namespace troupe
