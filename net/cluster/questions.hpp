#pragma once

// What can be asked of the coordinator's node without joining the run.

#include "core/config/config.hpp"
#include "net/cluster/switchboard.hpp"

namespace troupe::net {

/// A node has not reached the coordinator within `cluster.patience_seconds`.
class OutOfPatience : public Error {
 public:
  using Error::Error;
};

/// The config gives the coordinator's address, and how to reach it.
class Questions {
 public:
  Questions(const Config& config, const Secret& secret);

  /// As JSON. Throws `Error`.
  std::string status();
  /// Returns once the coordinator has carried it out: see `ControlDesk::take`. Throws as that would.
  void order(const std::vector<std::string>& words);

  // These wait for the coordinator, as a node does.

  /// The overrides that give its algorithm's record, if it has one.
  std::vector<std::string> record(const std::string& name, const Log& log);
  /// See `config_for_joining`.
  std::string config(const std::string& name, const Log& log);

 private:
  std::string ask(const Hello& hello);
  std::string ask_patiently(const Hello& hello, const Log& log);

  Address address_;
  double patience_seconds_;
  Switchboard switchboard_;
};

}  // namespace troupe::net
