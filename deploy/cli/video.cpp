#include "deploy/cli/video.hpp"

#include <nlohmann/json.hpp>

#include "core/rollout/player.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"
#include "net/python/python_process.hpp"

namespace troupe::cli {
namespace {

constexpr size_t most_episodes = 3;
constexpr double encoding_seconds = 600;

/// Returns the frames that it wrote.
size_t film(const SavedRun& run, const Arguments& arguments, const fs::path& file) {
  // A GIF's frames are all held in memory.
  const size_t most_frames = file.extension() == ".gif" ? 600 : 5000;
  const Config& config = run.spec->config();
  Player player(*run.spec,
                {.behaviour = arguments.behaviour, .most_steps = config.evaluation.max_episode_steps});
  player.envs().evaluate();
  player.load(run.weights);

  std::optional<net::PythonProcess> encoder;
  Shape shape;
  size_t frames = 0;
  const auto shoot = [&] {
    const Array frame = player.envs().draw_frame(0);
    if (frame.rows() == 0) fail<UsageError>("{} draws no frames; give it Env::draw_frame", config.env.id);
    if (frames++ == 0) {
      shape = frame.shape();
      encoder.emplace(
          config, net::task_text(nlohmann::json{
                      {"task", "video"},
                      {"path", file.string()},
                      {"shape", shape},
                      {"frames_per_second",
                       run.spec->env.frames_per_second / static_cast<double>(run.spec->env.action_repeat)}}));
      encoder->receive(encoding_seconds);
    }
    if (frame.shape() != shape || frame.type() != DType::u8 || shape.size() != 3 || shape[2] != 3)
      fail("the frames of {} must be bytes of [height, width, 3], and all of one size", config.env.id);
    encoder.value().send(frame.bytes(), encoding_seconds);
    encoder.value().receive(encoding_seconds);
  };
  for (size_t episode = 0; episode < std::min(arguments.episodes, most_episodes) && frames < most_frames;
       ++episode) {
    player.start(
        0, Rng(static_cast<uint64_t>(arguments.seed.value_or(config.seed)), Stream::evaluation, {episode}));
    // A vector environment's copy waits for its episode.
    while (player.envs().spec().steps_together && player.envs().agent(0).status == Status::waiting)
      player.envs().step();
    for (shoot(); player.envs().running(0) && frames < most_frames; shoot()) {
      player.decide();
      player.envs().step();
    }
  }
  encoder.value().send({}, encoding_seconds);
  encoder.value().receive(encoding_seconds);
  return frames;
}

}  // namespace

void write_video(const SavedRun& run, const Arguments& arguments) {
  const fs::path file = fs::absolute(arguments.video);
  if (file.extension() != ".mp4" && file.extension() != ".gif")
    fail<UsageError>("a video's name must end in .mp4 or .gif, and {} does not", arguments.video);
  require_replaceable(arguments.video, arguments);
  create_folder(file.parent_path());
  const fs::path partial = fs::path(file).replace_extension(".partial" + file.extension().string());
  try {
    const size_t frames = film(run, arguments, partial);
    rename_durably(partial, file);
    print_log(Severity::info, fmt::format("wrote {} frames to {}", frames, arguments.video));
  } catch (const Error&) {
    fs::remove(partial);
    throw;
  }
}

}  // namespace troupe::cli
