#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/rollout/player.hpp"

namespace troupe::cli {

constexpr int exit_failed = 1;
constexpr int exit_usage = 2;

/// What was typed. Each command reads the fields that it has flags for.
struct Arguments {
  std::string path;  ///< The config, or the run.
  std::vector<std::string> runs;
  std::vector<std::string> overrides;
  std::string out;
  bool resume = false;
  std::string name;
  std::string log;
  std::string coordinator;    ///< The address that `troupe join` was given.
  std::string learner, bind;  ///< Where an unlisted learner node is dialled, and where it listens.
  std::vector<std::string> order;
  bool json = false;
  size_t episodes = 100;
  std::optional<int64_t> seed;
  std::optional<size_t> steps;
  Behaviour behaviour = Behaviour::greedy;
  size_t opening = 0;
  std::string policy;
  std::string format;
  std::vector<std::string> outputs;
  bool input_for_each_key = false;
  bool force = false;
  std::string topic;
  bool markdown = false;
  std::vector<std::string> metrics;
  std::string video;
  bool trust = false;
  std::vector<std::string> code_folders;
  bool in_local_cluster = false;  ///< Whether `troupe cluster` has started this node.
  bool own_config = false;        ///< Whether the process that started this one has written or screened it.
  int parent = 0;
  std::string events;
  bool episode_events = false;

  struct {
    std::vector<std::string> vary, search;
    size_t seeds = 3;
    size_t trials = 0;
    size_t jobs = 0;
    std::string storage;
  } sweep;
};

/// Each returns an exit status, or throws.
int train(const Arguments& given);
int sweep(const Arguments& arguments);
int node(const Arguments& given);
int join(const Arguments& arguments);
int control(const Arguments& arguments);
int cluster(const Arguments& given);
int status(const Arguments& arguments);
int eval(const Arguments& arguments);
int match(const Arguments& arguments);
int act(const Arguments& arguments);
int record(const Arguments& arguments);
int export_policy(const Arguments& arguments);
int write_report(const Arguments& arguments);
int check(const Arguments& arguments);
int list(const Arguments& arguments);

}  // namespace troupe::cli
