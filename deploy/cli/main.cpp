#include <csignal>

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <sys/prctl.h>
#include <troupe/main.hpp>
#include <unistd.h>

#include "core/kernels/vector_math.hpp"
#include "core/support/error.hpp"
#include "core/support/machine.hpp"
#include "core/support/text.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/events.hpp"

namespace troupe {
namespace {

using cli::Arguments;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("troupe {}", version()));
    app_.footer(
        "Start with:  troupe train examples/cartpole_ppo.toml\n"
        "`troupe COMMAND --help` says more about each.\n\n"
        "Results go to standard output; progress and logs go to standard error.\n"
        "Exit status: 0 done, 1 failed while running, 2 bad usage or config, 128+N after signal N.");

    CLI::App& train =
        add_with_config("train", "Train from a config, with every actor in this process", cli::train);
    add_folder_options(train);
    train.get_option("CONFIG")->required(false);
    train.footer(
        "Example:  troupe train examples/cartpole_ppo.toml --set seed=2 --set workers.count=2\n"
        "Ctrl-C saves a checkpoint and stops; a second Ctrl-C stops at once. The result is printed as JSON.");

    add_sweep();

    CLI::App& cluster = add_with_config(
        "cluster", "Train with a supervised process for each of the config's nodes", cli::cluster);
    add_folder_options(cluster);
    cluster.get_option("CONFIG")->required(false);
    cluster.footer(
        "Example:  troupe cluster examples/cluster_impala.toml\n"
        "It restarts a node that dies or freezes. Logs and process ids are in the run's nodes folder.");

    CLI::App& node = add_with_config("node", "Run one node of a cluster", cli::node);
    node.add_option("--name", arguments_.name, "Which of [[nodes]]; any other name joins as a worker node")
        ->required()
        ->type_name("NAME");
    add_folder_options(node);
    add_node_options(node);
    node.footer(
        "Example:  TROUPE_SECRET=... troupe node cluster.toml --name head --out runs/big --resume\n"
        "Nodes start in any order. Only the coordinator's writes to the run folder.");

    CLI::App& join =
        add("join", "Join a cluster as one more node, with the coordinator's settings", cli::join);
    join.add_option("HOST:PORT", arguments_.coordinator, "The address of the coordinator's node")
        ->required()
        ->type_name("");
    join.add_option("--name", arguments_.name, "What the node is called (default: HOSTNAME-PID)")
        ->type_name("NAME");
    add_overrides(join);
    join.get_option("--trust")->description(
        "Run the code that the coordinator's settings name. None is sent");
    add_node_options(join);
    join.footer(
        "Example:  TROUPE_SECRET=... troupe join head.example.com:7001 --set workers.count=8\n"
        "Give settings that name code, and cluster.tls, with --set.");

    const std::string live_cluster = "Its config, its run folder, or its coordinator's HOST:PORT";
    CLI::App& control = add_with_path(
        add("control", "Pause, resume or save a live cluster, or change a setting", cli::control), "CLUSTER",
        live_cluster);
    control.add_option("ORDER", arguments_.order, "pause, resume, checkpoint, or set KEY=VALUE...")
        ->required()
        ->type_name("");
    control.footer(
        "Example:  troupe control runs/big set algorithm.learning_rate=1e-4\n"
        "It returns once the order has been carried out.");

    CLI::App& status = add_with_path(
        add("status", "Show the nodes and actors of a live cluster", cli::status), "CLUSTER", live_cluster);
    status.add_flag("--json", arguments_.json, "Print JSON in place of a table");
    status.footer("Example:  troupe status runs/big");

    CLI::App& eval =
        add_with_run("eval", "Play episodes with a trained policy and print their returns", cli::eval);
    add_episode_options(eval);
    eval.add_option("--video", arguments_.video, "Film the first three episodes, as .mp4 or .gif")
        ->type_name("FILE");
    eval.add_flag("--force", arguments_.force, "Replace that file if it exists");
    eval.footer("Example:  troupe eval runs/cartpole --episodes 100");

    CLI::App& match =
        add("match", "Play trained policies against each other, and print wins and Elo", cli::match);
    match
        .add_option("RUN", arguments_.runs,
                    "Run folders, checkpoints, or `random`. The first run gives the environment")
        ->required()
        ->type_name("");
    match.preparse_callback([this](size_t) { arguments_.behaviour = Behaviour::explore; });
    add_overrides(match);
    add_episode_options(match, "explore");
    match.add_option("--opening", arguments_.opening, "Start each game with this many random steps")
        ->type_name("N")
        ->check(CLI::Range(0, 1'000'000));
    match.footer("Example:  troupe match runs/league runs/league/checkpoints/* random");

    add_with_run("act", "Answer observations on standard input with the greedy action", cli::act)
        .footer(
            "Each line in is a JSON object with \"obs\", and where needed \"policy\", \"mask\" and "
            "\"state\".\n"
            "Each line out has \"action\", and \"value\", \"q\" or \"state\" where the model has them; or "
            "\"error\".\n"
            "Example:  echo '{\"obs\": [0, 0, 0.1, 0]}' | troupe act runs/cartpole");

    CLI::App& record =
        add_with_run("record", "Play episodes and write them as a data set to learn from", cli::record);
    record.add_option("-o,--out", arguments_.out, "The safetensors file to write")
        ->required()
        ->type_name("FILE");
    add_episode_options(record);
    record.add_option("--steps", arguments_.steps, "Record exactly this many steps")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000'000))
        ->excludes("--episodes");
    record.add_option("--policy", arguments_.policy, "Whose steps are kept, where there are several")
        ->type_name("NAME");
    record.add_flag("--force", arguments_.force, "Replace the file if it exists");
    record.footer("Example:  troupe record runs/cartpole --episodes 40 -o cartpole.safetensors");

    CLI::App& exporting = add_with_run("export", "Write a trained policy, whole, as ONNX, safetensors or C",
                                       cli::export_policy);
    exporting.add_option("-o,--out", arguments_.out, "The file to write")->required()->type_name("FILE");
    exporting.add_option("--format", arguments_.format, "Its format (default: as its name ends)")
        ->type_name("")
        ->check(CLI::IsMember({"onnx", "safetensors", "c"}));
    exporting
        .add_option("--outputs", arguments_.outputs,
                    "For ONNX, beside the action: sample,value,probabilities,q")
        ->type_name("NAMES")
        ->delimiter(',')
        ->allow_extra_args(false);
    exporting.add_flag("--keys", arguments_.input_for_each_key, "For ONNX: an input obs.KEY for each key");
    exporting.add_option("--policy", arguments_.policy, "Which, where there are several")->type_name("NAME");
    exporting.add_flag("--force", arguments_.force, "Replace the file if it exists");
    exporting.footer("Example:  troupe export runs/cartpole --format onnx -o cartpole.onnx");

    CLI::App& report = add("report", "Plot runs on one HTML page, with bands over seeds", cli::write_report);
    report.add_option("RUN", arguments_.runs, "Run folders, or sweeps'")->required()->type_name("");
    report.add_option("--metric", arguments_.metrics, "Plot this one too; repeatable")
        ->type_name("NAME")
        ->allow_extra_args(false);
    report.add_option("-o,--out", arguments_.out, "The file to write (default: report.html)")
        ->type_name("FILE");
    report.add_flag("--force", arguments_.force, "Replace the file if it exists");
    report.footer("Example:  troupe report runs/*");

    add_with_config("check", "Validate a config, try its environment, and print what would run", cli::check)
        .footer("Example:  troupe check examples/cartpole_dqn.toml --set replay.capacity=1e6");

    CLI::App& list = add("list", "List the algorithms, the environments and their options", cli::list);
    list.add_option("TOPIC", arguments_.topic,
                    "An algorithm or environment, or `options` for those that all share");
    list.add_flag("--markdown", arguments_.markdown, "Print the whole config reference")->excludes("TOPIC");
    list.footer("Example:  troupe list dqn");
  }

  int run(int argc, const char* const* argv) {
    if (argc < 2) {
      std::cerr << app_.help();
      return cli::exit_usage;
    }
    const std::string name = argv[1];
    if (!name.starts_with('-') && std::ranges::find(names_, name) == names_.end()) {
      fail<UsageError>("unknown command {}{}", in_quotes(name), suggestion(name, names_));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      fail<UsageError>("{}; see `troupe {}--help`", error.what(), name.starts_with('-') ? "" : name + " ");
    }
    if (!chosen_) fail<UsageError>("no command was given; see `troupe --help`");
    if (!arguments_.events.empty()) cli::start_events(arguments_.events, arguments_.episode_events);
    if (arguments_.parent != 0) end_with(arguments_.parent);
    for (std::string* path : {&arguments_.path, &arguments_.out, &arguments_.video, &arguments_.log})
      *path = local_path(*path).string();
    return chosen_(arguments_);
  }

 private:
  using Command = int (*)(const Arguments&);

  CLI::App& add(const std::string& name, const std::string& summary, Command command) {
    names_.push_back(name);
    return *app_.add_subcommand(name, summary)->callback([this, command] { chosen_ = command; });
  }

  void add_sweep() {
    CLI::App& sweep =
        add_with_config("sweep", "Train with many settings and seeds, and rank the settings", cli::sweep);
    auto& given = arguments_.sweep;
    sweep.add_option("--vary", given.vary, "Try each of these values; repeatable")
        ->type_name("'KEY=[A, B]'")
        ->allow_extra_args(false);
    sweep
        .add_option("--search", given.search,
                    "Let Optuna choose: log(LOW, HIGH), uniform(LOW, HIGH) or int(LOW, HIGH)")
        ->type_name("'KEY=RANGE'")
        ->allow_extra_args(false);
    const auto count = [&](const char* name, size_t& field, const char* help) {
      sweep.add_option(name, field, help)->type_name("N")->check(CLI::Range(1, 100'000));
    };
    count("--trials", given.trials, "How many settings a search tries");
    count("--seeds", given.seeds, "Runs of each setting (default: 3)");
    count("--episodes", arguments_.episodes, "Episodes that score each run's last policy (default: 100)");
    count("--jobs", given.jobs, "Runs at a time (default: one for each core)");
    sweep
        .add_option("--storage", given.storage,
                    "An Optuna database that several machines share a search through")
        ->type_name("URL")
        ->needs("--search");
    sweep
        .add_option("--out", arguments_.out,
                    "The sweep's folder. The same command goes on from what is there")
        ->required()
        ->type_name("DIR");
    sweep.footer(
        "Example:  troupe sweep examples/cartpole_ppo.toml --vary 'algorithm.gamma=[0.9, 0.99]' --out "
        "runs/gamma");
  }

  static void end_with(int parent) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) fail("the process that started this one has ended");
  }

  CLI::App& add_with_path(CLI::App& command, const std::string& name, const std::string& help) {
    command.add_option(name, arguments_.path, help)->required()->type_name("");
    return add_overrides(command);
  }

  CLI::App& add_overrides(CLI::App& command) {
    command
        .add_option("--set", arguments_.overrides,
                    "Change a setting; repeatable. Bare strings need no quotes, and no value takes it away")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    command.add_flag("--trust", arguments_.trust,
                     "Run the code that a run's folder names or holds, though you did not start it there. It "
                     "is remembered");
    command.add_option("--code", arguments_.code_folders, "Where the caller has put pickled callables")
        ->group("")
        ->allow_extra_args(false);
    command.add_flag("--in-local-cluster", arguments_.in_local_cluster, "All the nodes are on this machine")
        ->group("");
    command.add_flag("--own-config", arguments_.own_config, "The caller has written or screened the config")
        ->group("");
    command.add_option("--parent", arguments_.parent, "Stop, as on SIGTERM, when this process ends")
        ->group("");
    command.add_option("--events", arguments_.events, "Write to this file in place of the log")->group("");
    command.add_flag("--episode-events", arguments_.episode_events, "Also each episode")->group("");
    return command;
  }

  CLI::App& add_with_config(const std::string& name, const std::string& summary, Command command) {
    return add_with_path(add(name, summary, command), "CONFIG",
                         "A TOML file; `troupe list` shows its options");
  }

  CLI::App& add_with_run(const std::string& name, const std::string& summary, Command command) {
    return add_with_path(add(name, summary, command), "RUN",
                         "A run folder (its newest whole checkpoint), or one checkpoint");
  }

  void add_node_options(CLI::App& command) {
    command
        .add_option("--learner", arguments_.learner,
                    "Bring learners in place of workers; the other nodes dial this")
        ->type_name("HOST:PORT");
    command.add_option("--bind", arguments_.bind, "Where they listen, if that is not their address")
        ->type_name("HOST:PORT")
        ->needs("--learner");
    command.add_option("--log", arguments_.log, "Log to this file, and rotate it")->type_name("FILE");
  }

  void add_folder_options(CLI::App& command) {
    command.add_option("--out", arguments_.out, "The run folder (default: runs/CONFIG-DATE-TIME)")
        ->type_name("DIR");
    command.add_flag("--resume", arguments_.resume,
                     "Go on from the newest whole checkpoint in --out, or else in this config's latest run, "
                     "with all the settings that are not given anew");
  }

  void add_episode_options(CLI::App& command, const std::string& usual = "greedy") {
    const auto choose = [this](const std::string& name) {
      arguments_.behaviour = name == "random"    ? Behaviour::random
                             : name == "explore" ? Behaviour::explore
                                                 : Behaviour::greedy;
    };
    command
        .add_option_function<std::string>("--actions", choose, "How they are chosen (default: " + usual + ")")
        ->type_name("")
        ->check(CLI::IsMember({"greedy", "explore", "random"}));
    command.add_option("--episodes", arguments_.episodes, "How many to play (default: 100)")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000));
    command.add_option("--seed", arguments_.seed, "Decides the episodes (default: the run's seed)")
        ->type_name("N");
  }

  CLI::App app_{"Troupe trains reinforcement-learning policies on typed actors.", "troupe"};
  Arguments arguments_;
  std::vector<std::string> names_;
  Command chosen_ = nullptr;
};

}  // namespace

int main(int argc, const char* const* argv) {
  raise_descriptor_limit();
  // Otherwise the first files to be opened would take the numbers of any that are closed, and get the log.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  int status = cli::exit_failed;
  try {
    kernels::use_requested_instruction_set();
    status = CommandLine().run(argc, argv);
  } catch (const UsageError& error) {
    cli::print_error(error.what());
    status = cli::exit_usage;
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
  } catch (const std::exception& error) {
    cli::print_error(error.what());
  }
  std::cout.flush();
  return status;
}

}  // namespace troupe
