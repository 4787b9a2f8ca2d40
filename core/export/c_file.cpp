#include "core/export/c_file.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <fmt/format.h>

#include "core/data/observation_keys.hpp"
#include "core/export/c_program.hpp"
#include "core/support/machine.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

constexpr const char* c_layout =
    R"(/* A policy from Troupe {version}, in C99. It needs only math.h, and allocates nothing.

     #define {NAME}_DECLARATIONS_ONLY, and include this file as a header. Compile it once without.
     With -D{NAME}_MAIN it is a program that returns the result of its self-test.

   An observation has these numbers, in the environment's units:
{parts}{remarks}*/
#ifndef {NAME}_DECLARED
#define {NAME}_DECLARED

#define {NAME}_OBSERVATION_SIZE {frame_size}
#define {NAME}_ACTION_SIZE {action_size}
#define {NAME}_MASK_SIZE {mask_size}

enum {{ {NAME}_OK, {NAME}_BAD_OBSERVATION, {NAME}_BAD_MASK, {NAME}_BAD_ACTION, {NAME}_WRONG_ACTION }};

/* One for each robot or thread. Its members are not for the caller. */
typedef struct {{
  int has_begun;
  float history[{history_size}], state[{state_size}], work[{work_size}];
}} {name}_memory;

#ifdef __cplusplus
extern "C" {{
#endif

/* Before each episode's first action. */
void {name}_reset({name}_memory *memory);

/* Writes the greedy action for the newest observation. `mask` has a flag for each choice, or is null to allow
   them all. Unless it returns {NAME}_OK, it has changed neither the action nor what it remembers. */
int {name}_act({name}_memory *memory, const {observed} *observation, const unsigned char *mask, float *action);

/* Returns {NAME}_OK if a short episode gives the actions that it gave in Troupe. It resets the memory. */
int {name}_self_test({name}_memory *memory);

#ifdef __cplusplus
}}
#endif
#endif

#ifndef {NAME}_DECLARATIONS_ONLY
#include <math.h>
{definitions}
static const {observed} {name}_probes[{probe_count}][{frame_size}] = {{
{probes}}};
static const float {name}_expected[{probe_count}][{action_size}] = {{
{expected}}};
static const float {name}_tolerances[{action_size}] = {{{tolerances}}};

void {name}_reset({name}_memory *memory) {{
  memory->has_begun = 0;
  for (long i = 0; i < {state_size}; ++i) memory->state[i] = 0;
}}

int {name}_act({name}_memory *memory, const {observed} *observation, const unsigned char *mask, float *action) {{
{body}  (void)mask;
  memory->has_begun = 1;
  return {NAME}_OK;
}}

int {name}_self_test({name}_memory *memory) {{
  int result = {NAME}_OK;
  {name}_reset(memory);
  for (long step = 0; step < {probe_count} && result == {NAME}_OK; ++step) {{
    float action[{action_size}];
    result = {name}_act(memory, {name}_probes[step], 0, action);
    for (long i = 0; i < {action_size} && result == {NAME}_OK; ++i) {{
      if (!(fabsf(action[i] - {name}_expected[step][i]) <= {name}_tolerances[i])) result = {NAME}_WRONG_ACTION;
    }}
  }}
  {name}_reset(memory);
  return result;
}}

#ifdef {NAME}_MAIN
int main(void) {{
  static {name}_memory memory;
  return {name}_self_test(&memory);
}}
#endif
#endif
)";

std::string identifier_from(std::string_view name) {
  std::string own;
  for (const unsigned char c : name)
    own += c < 128 && std::isalnum(c) ? static_cast<char>(std::tolower(c)) : '_';
  return !own.empty() && std::isalpha(own[0]) ? own : "policy_" + own;
}

/// With nothing that could end a comment, continue a line or make a trigraph.
std::string for_comment(std::string_view text) {
  std::string own;
  for (const unsigned char c : text)
    own += c < ' ' || c == 127 || std::string_view("*\\?").find(static_cast<char>(c)) != std::string::npos
               ? '_'
               : static_cast<char>(c);
  return own;
}

void list_frame(const Space& space, const std::string& name, size_t& start, std::string& text) {
  if (space.is_stack()) return list_frame(space.parts()[0].space, name, start, text);
  for (const auto& [key, part] : space.parts())
    list_frame(part, name.empty() ? key : fmt::format("{}.{}", name, key), start, text);
  if (!space.parts().empty()) return;
  text += for_comment(
              fmt::format("     from {}: {}{}", start, name.empty() ? "" : name + ", ", space.describe())) +
          "\n";
  if (std::ranges::any_of(space.starts(), [](float first) { return first != 0; }))
    text += fmt::format("       whose choices are counted from {:.100}\n",
                        fmt::format("{}", fmt::join(space.starts(), ", ")));
  start += space.size();
}

class CFile {
 public:
  CFile(const ExportedPolicy& policy, std::string_view name, size_t frames)
      : policy_(policy),
        space_(policy.agent.observation),
        encoder_(space_),
        is_image_(space_.kind() == Space::Kind::image),
        runs_(is_image_ ? std::vector<HistoryRun>{{space_.size() / frames, frames}} : history_runs(space_)),
        name_(identifier_from(name)),
        capitals_(boost::to_upper_copy(name_)),
        program_(name_ + "_", capitals_ + "_BAD_OBSERVATION") {
    for (const HistoryRun& run : runs_) frame_size_ += run.size;
    if (const Batch filter = policy.tensors.section("filter"); !filter.empty())
      encoder_.set_filter(Moments(filter));
    take_observation();
    const graph::Record& record = policy.records.at(ExportedPolicy::greedy);
    const std::vector<Floats> outputs =
        program_.write(record, [&](const graph::Node& node, const std::vector<Floats>& inputs) {
          return outside(record, node, inputs);
        });
    give_action(outputs[0]);
    if (outputs.size() > 1) copy(outputs[1], "memory->state", policy.model.trunk().state_size());
    if (remembers()) copy(flat_, "memory->history", space_.size());
  }

  std::string text(Policy& reference) const {
    const Space& action = policy_.agent.action;
    const CProgram::Text program = program_.finish();
    std::string parts, remarks;
    size_t start = 0;
    const Shape& image = space_.image_shape();
    list_frame(is_image_ ? Space::image(image[0] / runs_[0].frames, image[1], image[2]) : space_, "", start,
               parts);
    if (remembers()) remarks += "   It keeps the earlier frames that it needs.\n";
    for (const char* key : {"action_repeat", "wrappers"}) {
      if (const auto note = policy_.notes.find(key); note != policy_.notes.end())
        remarks += for_comment(fmt::format("   It was trained with {} = {}.", key, note->second)) + "\n";
    }
    const Probes probes = probe(reference);
    return fmt::format(
        fmt::runtime(c_layout), fmt::arg("version", version()), fmt::arg("name", name_),
        fmt::arg("NAME", capitals_), fmt::arg("parts", parts), fmt::arg("remarks", remarks),
        fmt::arg("frame_size", frame_size_), fmt::arg("action_size", action.size()),
        fmt::arg("mask_size", action.total_choices()),
        fmt::arg("history_size", remembers() ? space_.size() : 1),
        fmt::arg("state_size", std::max<size_t>(policy_.model.trunk().state_size(), 1)),
        fmt::arg("work_size", program.work_size), fmt::arg("observed", is_image_ ? "unsigned char" : "float"),
        fmt::arg("definitions", program.definitions), fmt::arg("body", program.body),
        fmt::arg("probe_count", probes.count), fmt::arg("probes", probes.frames),
        fmt::arg("expected", probes.actions), fmt::arg("tolerances", literals(probes.tolerances)));
  }

 private:
  using Floats = CProgram::Floats;

  struct Probes {
    size_t count = 0;
    std::string frames = {}, actions = {};
    std::vector<float> tolerances = {};
  };

  bool remembers() const { return frame_size_ < space_.size(); }

  static std::string literals(std::span<const float> values, bool whole = false) {
    std::string text;
    for (size_t i = 0; i < values.size(); ++i)
      text += (i == 0       ? ""
               : i % 8 == 0 ? ",\n   "
                            : ", ") +
              (whole ? fmt::to_string(static_cast<int>(values[i])) : CProgram::literal(values[i]));
    return text;
  }

  void copy(const Floats& from, const char* to, size_t count) {
    program_.statement(fmt::format("for (long i = 0; i < {}; ++i) {}[i] = {}[i];", count, to, from.pointer),
                       {from});
  }

  /// The whole flat observation, with its history.
  void take_observation() {
    if (!is_image_) {
      program_.statement(
          fmt::format(
              "for (long i = 0; i < {}; ++i) if (!isfinite(observation[i])) return {}_BAD_OBSERVATION;",
              frame_size_, capitals_),
          {});
    }
    flat_ = {"observation"};
    if (!is_image_ && !remembers()) return;
    flat_ = program_.buffer(space_.size());
    size_t from = 0, to = 0;
    for (const auto [size, frames] : runs_) {
      const std::string kept =
          frames > 1
              ? fmt::format("memory->has_begun && i < {} ? memory->history[{} + i] : ", (frames - 1) * size,
                            to + size)
              : "";
      program_.statement(
          fmt::format("for (long i = 0; i < {}; ++i) {}[{} + i] = {}(float)observation[{} + i % {}];",
                      size * frames, flat_.pointer, to, kept, from, size),
          {flat_});
      from += size;
      to += size * frames;
    }
  }

  template <class Make>
  Floats once(const std::string& key, const Make& make) {
    if (!written_.contains(key)) written_.emplace(key, make());
    return written_.at(key);
  }

  Floats tensor(const std::string& name) {
    return once("tensor " + name, [&] { return program_.constant(policy_.tensors[name].view<float>()); });
  }

  Floats outside(const graph::Record& record, const graph::Node& node, const std::vector<Floats>& inputs) {
    using graph::Op;
    if (node.op == Op::parameter) return tensor(policy_.model.tensors()[node.index].name);
    if (node.op == Op::state) return {"memory->state"};
    if (node.op == Op::column) return mask();
    if (node.op == Op::network) {
      const NetworkSpec& network = policy_.model.networks()[node.index];
      if (network.custom) refuse_custom_model(network.custom->name);
      return program_.write(
          network.record(), [&](const graph::Node& own, const std::vector<Floats>& /*inputs*/) {
            return own.op == Op::argument ? inputs[own.index] : tensor(network.tensors[own.index].name);
          })[0];
    }
    Floats encoded = program_.buffer(node.width);
    if (node.op == Op::pixels || is_image_)
      return pixels(record.inputs[node.index].image, encoded, 0), encoded;
    if (encoder_.vector_width() > 0) encode(encoded);
    for (size_t i = 0, at = encoder_.vector_width(); at < node.width;
         at += encoder_.layout().images()[i++].size())
      pixels(i, encoded, at);
    return encoded;
  }

  /// One of the observation's images, channel by channel.
  void pixels(size_t index, const Floats& to, size_t at) {
    if (is_image_) {
      return program_.statement(
          fmt::format("for (long i = 0; i < {}; ++i) {}[i] = {}[i] * {};", space_.size(), to.pointer,
                      flat_.pointer, CProgram::literal(encoder_.layout().pixel_scale())),
          {to, flat_});
    }
    const ImageLeaf& image = encoder_.layout().images()[index];
    const size_t area = image.shape[1] * image.shape[2];
    program_.statement(
        fmt::format(
            "for (long i = 0; i < {0}; ++i) {1}[{2} + i] = ({3}[{4}[i / {5}] + i % {5} * {6}] - {7}) * {8};",
            image.size(), to.pointer, at, flat_.pointer,
            program_.table(std::vector<int64_t>(image.numbers.begin(), image.numbers.end())), area,
            image.step, CProgram::literal(image.shift), CProgram::literal(image.scale)),
        {to, flat_});
  }

  void encode(const Floats& to) {
    std::vector<int64_t> places, choices;
    std::vector<float> shifts;
    for (const ObservationLayout::Run& run : encoder_.layout().vector()) {
      for (size_t i = run.first; i < run.first + run.count; ++i) {
        const size_t number = places.size();
        const auto count = static_cast<int64_t>(space_.choices()[i]);
        choices.push_back(encoder_.stays_index(number) ? -count : count);
        shifts.push_back(count > 0 ? space_.starts()[i] : encoder_.shift()[number]);
        places.push_back(static_cast<int64_t>(i));
      }
    }
    const std::string where = places.size() < space_.size() ? program_.table(places) : "0";
    const std::string counts = space_.total_choices() > 0 ? program_.table(choices) : "0";
    const std::string shift = program_.constant(shifts).pointer,
                      scale = program_.constant(encoder_.scale()).pointer;
    program_.statement(fmt::format("if (!{}({}, {}, {}, {}, {}, {}, {}, {})) return {}_BAD_OBSERVATION;",
                                   program_.function("encode"), flat_.pointer, where, counts, shift, scale,
                                   CProgram::literal(encoder_.limit()), places.size(), to.pointer, capitals_),
                       {to, flat_});
  }

  Floats mask() {
    const Space& action = policy_.agent.action;
    Floats flags = program_.buffer(action.total_choices());
    size_t first = 0;
    for (const size_t count : action.choices()) {
      if (count == 0) continue;
      program_.statement(fmt::format("{{ float allowed = 0; for (long i = {}; i < {}; ++i) allowed += {}[i] "
                                     "= !mask || mask[i] ? 1.0f : 0.0f; "
                                     "if (allowed == 0) return {}_BAD_MASK; }}",
                                     first, first + count, flags.pointer, capitals_),
                         {flags});
      first += count;
    }
    return flags;
  }

  /// In the environment's units.
  void give_action(const Floats& chosen) {
    const Space& action = policy_.agent.action;
    program_.statement(
        fmt::format("for (long i = 0; i < {}; ++i) if (!isfinite({}[i])) return {}_BAD_ACTION;",
                    action.size(), chosen.pointer, capitals_),
        {chosen});
    const auto literal = CProgram::literal;
    for (size_t i = 0; i < action.size(); ++i) {
      const std::string own = fmt::format("{}[{}]", chosen.pointer, i);
      const std::string scaled = action.choices()[i] > 0
                                     ? fmt::format("{} + {}", literal(action.starts()[i]), own)
                                     : fmt::format("fminf(fmaxf({} + {} * {}, {}), {})",
                                                   literal(action.centre(i)), literal(action.reach(i)), own,
                                                   literal(action.low()[i]), literal(action.high()[i]));
      program_.statement(
          fmt::format("action[{}] = {};", i, action.whole(i) ? "rintf(" + scaled + ")" : scaled), {chosen});
    }
  }

  /// Numbers such as the normaliser has seen, or else within their bounds.
  std::vector<float> some_observation(Rng& rng) const {
    std::vector<float> flat(space_.size());
    for (size_t i = 0; i < flat.size(); ++i) {
      const float low = is_image_ ? 0 : std::max(space_.low()[i], std::min(-1.0F, space_.high()[i] - 2));
      const float high = is_image_                                    ? 255
                         : space_.whole(i) || space_.choices()[i] > 0 ? std::min(space_.high()[i], low + 255)
                                                                      : std::min(space_.high()[i], low + 2);
      flat[i] = low + (high - low) * static_cast<float>(rng.uniform(0, 1));
      if (is_image_ || space_.whole(i) || space_.choices()[i] > 0) flat[i] = std::round(flat[i]);
    }
    size_t number = 0;
    for (const ObservationLayout::Run& run : encoder_.layout().vector()) {
      for (size_t i = run.first; i < run.first + run.count; ++i, ++number) {
        const float scale = encoder_.scale()[number];
        if (std::isfinite(encoder_.limit()) && space_.choices()[i] == 0 && !space_.whole(i))
          flat[i] = encoder_.shift()[number] + (scale > 0 ? rng.normal() / scale : 0);
      }
    }
    return flat;
  }

  Probes probe(Policy& reference) const {
    const Space& action = policy_.agent.action;
    Probes probes{.count = std::clamp<size_t>(4096 / frame_size_, 2, 8),
                  .tolerances = std::vector<float>(action.size())};
    Rng rng(1);
    Decisions decisions = reference.make_decisions(1);
    decisions.rows = 1;
    decisions.streams[0] = &rng;
    std::vector<float> flat(space_.size());
    for (size_t step = 0; step < probes.count; ++step) {
      const std::vector<float> fresh = some_observation(rng);
      std::vector<float> numbered = fresh, frame;
      if (!is_image_) space_.add_starts(numbered);
      size_t first = 0;
      for (const auto [size, frames] : runs_) {
        for (size_t i = 0; i < size * frames; ++i)
          flat[first + i] =
              step > 0 && i + size < size * frames ? flat[first + i + size] : fresh[first + i % size];
        std::copy_n(&numbered[first], size, std::back_inserter(frame));
        first += size * frames;
      }
      if (is_image_) {
        std::ranges::transform(flat, decisions.observations.begin(),
                               [](float x) { return static_cast<std::byte>(x); });
      } else {
        encoder_.layout().pack(std::as_bytes(std::span(flat)).data(), decisions.observations.data());
      }
      reference.act(decisions);
      decisions.states = decisions.next_states;
      action.add_starts(decisions.env_actions);
      probes.frames += "  {" + literals(frame, is_image_) + "},\n";
      probes.actions += "  {" + literals(decisions.env_actions) + "},\n";
      for (size_t i = 0; i < action.size(); ++i) {
        const float size = std::abs(decisions.env_actions[i]);
        if (action.choices()[i] == 0)
          probes.tolerances[i] = std::max({probes.tolerances[i], 1e-4F * action.reach(i), 1e-4F * size});
      }
    }
    return probes;
  }

  const ExportedPolicy& policy_;
  const Space& space_;
  Encoder encoder_;
  bool is_image_;
  std::vector<HistoryRun> runs_;
  size_t frame_size_ = 0;
  std::string name_, capitals_;
  CProgram program_;
  Floats flat_;
  std::map<std::string, Floats> written_;
};

}  // namespace

std::string to_c(const ExportedPolicy& policy, Policy& reference, std::string_view name, size_t frames) {
  return CFile(policy, name, frames).text(reference);
}

}  // namespace troupe
