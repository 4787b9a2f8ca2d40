#include "algorithms/recorded/performance.hpp"

#include <cmath>

#include "core/support/json.hpp"

namespace troupe::recorded {
namespace {

constexpr size_t most_numbers = size_t{1} << 25;
constexpr size_t most_nodes = 100'000;
constexpr size_t largest_count = size_t{1} << 22;

/// By the alternatives of `Object`. Python has a class of each name.
constexpr std::array kinds{"",      "Value",     "Number",      "Schedule", "Graph", "Agent", "Distribution",
                           "Scope", "ModelSpec", "NetworkSpec", "Training"};

const Operations& operations() {
  static const Operations all = [] {
    Operations table;
    for (const auto add :
         {add_value_operations, add_graph_operations, add_model_operations, add_option_operations})
      add(table);
    return table;
  }();
  return all;
}

/// It ends the performance as it is, from within any layer.
class Refused : public UsageError {
 public:
  using UsageError::UsageError;
};

std::string plain_name(std::string name, unsigned char separator, std::string_view called) {
  const auto is_plain = [&](unsigned char x) {
    return x >= 128 || std::isalnum(x) || x == '_' || x == separator || x == '-';
  };
  if (name.empty() || name.size() > 100 || !std::ranges::all_of(name, is_plain))
    fail("the name {} must have up to 100 letters, digits, _, - and {}", in_quotes(name.substr(0, 100)),
         called);
  return name;
}

}  // namespace

Performance::Performance(const Stage& stage, std::string method)
    : stage(stage), method(std::move(method)), dialog_(*stage.config.recording) {}

void Performance::run(const json& arguments, const std::function<void(const Call&)>& take) try {
  const json returned = converse({{"run", method}, {"with", arguments}});
  take(Call(*this, returned));
  dialog_.finish();
} catch (const UsageError&) {
  throw;
} catch (const Error& error) {
  stage.config.refuse("algorithm.name", "in {} of {}: {}", method, stage.config.algorithm_name, error.what());
}

Value Performance::run_layer(const json& function, const Scope& scope, const Value& x) {
  if (is_in_layer()) fail("a layer cannot add a layer to a network; call it as a function");
  first_in_layer_ = objects_.size();
  const json arguments = json::array({give(scope), give(x)});
  const json returned = converse({{"run", function}, {"with", arguments}});
  const Value result = Call(*this, returned).value(0);
  // Its values point into the network.
  for (size_t i = std::exchange(first_in_layer_, 0); i < objects_.size(); ++i) {
    if (!std::holds_alternative<Number>(objects_[i])) objects_[i] = {};
  }
  return result;
}

json Performance::converse(json prompt) {
  while (true) {
    const std::optional<std::string> text = dialog_.reply_to(json_text(prompt));
    if (!text) refuse_unrecorded();
    depends_on_.clear();
    json reply = parse_json(*text);
    if (!reply.is_array() || reply.empty() || !reply[0].is_string())
      fail("its record has a call without a name");
    const Call call(*this, reply);
    if (reply[0] == "return") return reply;
    if (reply[0] == "raise") throw Refused(call.text(0));
    try {
      const auto operation = operations().find(reply[0].get<std::string>());
      if (operation == operations().end())
        fail("there is no operation {}; upgrade Troupe",
             in_quotes(reply[0].get<std::string>().substr(0, 40)));
      prompt = {{"got", operation->second(call)}};
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      refuse(error.what());
    }
  }
}

/// The class raises it at the line that made the call.
void Performance::refuse(const std::string& why) {
  const std::optional<std::string> text = dialog_.last_reply_to(json_text(json{{"error", why}}));
  const json reply = text ? parse_json(*text) : json();
  if (reply.is_array() && reply.size() == 2 && reply[0] == "raise" && reply[1].is_string())
    throw Refused(reply[1].get<std::string>());
  stage.config.refuse("algorithm.name", "in {} of {}: {}", method, stage.config.algorithm_name, why);
}

void Performance::refuse_unrecorded() const {
  const Config& config = stage.config;
  config.refuse(
      depends_on_.empty() ? "algorithm.name" : depends_on_[0],
      "{} of {} was recorded for {}, and only its class can record it anew; pass that to troupe.train, or "
      "add --set algorithm.name={}",
      method, config.algorithm_name,
      depends_on_.empty() ? "other spaces or another model" : "another value of " + quoted_list(depends_on_),
      config.algorithm_name);
}

json Performance::give(Object object) {
  if (const Value* value = std::get_if<Value>(&object)) {
    if (value->record()[value->id()].op != graph::Op::parameter) spend(value->width());
    if (value->record().size() > most_nodes) fail("a graph may have at most {} nodes", most_nodes);
  }
  const char* kind = kinds.at(object.index());
  objects_.push_back(std::move(object));
  return {{kind, objects_.size() - 1}};
}

const Object& Performance::object(const json& name) const {
  const auto index = static_cast<size_t>(count_from_json(name.at("#"), "#"));
  if (index >= objects_.size()) fail("its record refers to something that has not been made");
  const Object& found = objects_[index];
  if (found.index() == 0) fail("what a layer has made means nothing once the layer has returned");
  if (index < first_in_layer_ && !std::holds_alternative<Number>(found))
    fail("a layer can use only its scope, its input and numbers");
  return found;
}

void Performance::spend(size_t numbers) {
  spent_ += numbers;
  if (spent_ > most_numbers)
    fail("a method may make at most {} numbers for each row", with_commas(most_numbers));
}

const json& Call::operator[](size_t i) const {
  static const json none;
  return first_ + i < words_.size() ? words_[first_ + i] : none;
}

void Call::refuse(size_t i, const std::string& noun) const {
  const json& given = (*this)[i];
  const auto name = (name_ ? *name_ : words_[0]).get<std::string>();
  const std::string found = given.contains("#")
                                ? std::string("a ") + kinds.at(performance.object(given).index())
                            : given.is_null() ? "None"
                                              : json_text(given).substr(0, 40);
  if (name == "return") fail("it must return {}, not {}", noun, found);
  fail("{} needs {}, and was given {}", name.substr(name.find('.') + 1), noun, found);
}

std::pair<Call, size_t> Call::list(size_t i) const {
  if (!(*this)[i].is_array()) refuse(i, "a list");
  performance.spend((*this)[i].size());
  return {Call(performance, (*this)[i], name_ ? *name_ : words_[0]), (*this)[i].size()};
}

std::vector<Value> Call::values(size_t i) const {
  const auto [items, size] = list(i);
  std::vector<Value> all;
  all.reserve(size);
  for (size_t k = 0; k < size; ++k) all.push_back(items.value(k));
  return all;
}

graph::Operand Call::operand(size_t i) const {
  return is<Value>(i) ? graph::Operand(value(i)) : graph::Operand(number(i));
}

Number Call::any_number(size_t i) const {
  const json& given = (*this)[i];
  if (given.is_number()) return {given.get<double>(), !given.is_number_float()};
  if (given.is_boolean()) return {given.get<bool>() ? 1.0 : 0.0, true};
  if (given.contains("infinity")) return {given["infinity"] == 1 ? infinity : -infinity};
  if (is<Schedule>(i)) fail("a schedule is a number only in act and loss, and outside any layer");
  return as<Number>(i, "a number");
}

double Call::number(size_t i, double low, double high) const {
  const Number own = any_number(i);
  if (own.value >= low && own.value <= high) return own.value;
  fail("{} needs a number from {} to {}, and was given {}{}", (name_ ? *name_ : words_[0]).get<std::string>(),
       low, high, own.value, own.keys.empty() ? "" : " by " + quoted_list(own.keys));
}

int64_t Call::whole(size_t i, double low, double high) const {
  const double own = number(i, low, high);
  if (own != std::floor(own)) refuse(i, "a whole number");
  return static_cast<int64_t>(own);
}

size_t Call::count(size_t i, size_t least) const {
  return static_cast<size_t>(whole(i, static_cast<double>(least), largest_count));
}

bool Call::flag(size_t i) const {
  if (!(*this)[i].is_boolean()) refuse(i, "True or False");
  return (*this)[i];
}

std::string Call::text(size_t i) const {
  if (!(*this)[i].is_string()) refuse(i, "a string");
  return (*this)[i];
}

std::string Call::key(size_t i) const {
  return plain_name(text(i), '/', "/");
}

std::string Call::part(size_t i) const {
  return plain_name(text(i), '.', "dots");
}

std::vector<std::string> Call::texts(size_t i) const {
  const auto [items, size] = list(i);
  std::vector<std::string> all;
  all.reserve(size);
  for (size_t k = 0; k < size; ++k) all.push_back(items.text(k));
  return all;
}

size_t Call::choice(size_t i, std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, text(i));
  if (found == names.end()) refuse(i, fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
  return static_cast<size_t>(found - names.begin());
}

Shape Call::shape(size_t i, size_t least) const {
  if (!(*this)[i].is_array()) return {count(i, least)};
  const auto [items, size] = list(i);
  if (size == 0 || size > 8) refuse(i, "from 1 to 8 axes");
  Shape sides;
  double numbers = 1;
  for (size_t k = 0; k < size; ++k) numbers *= static_cast<double>(sides.emplace_back(items.count(k, least)));
  if (numbers > 0x1p32) refuse(i, "a shape of at most 4,294,967,296 numbers");
  return sides;
}

std::vector<float> Call::row(size_t i) const {
  const auto rounded = [](double x) {
    return std::abs(x) > std::numeric_limits<float>::max() ? std::copysign(HUGE_VALF, x > 0 ? 1.0F : -1.0F)
                                                           : static_cast<float>(x);
  };
  if (!(*this)[i].is_array()) return {rounded(number(i))};
  const auto [items, size] = list(i);
  std::vector<float> all;
  all.reserve(size);
  for (size_t k = 0; k < size; ++k) all.push_back(rounded(items.number(k)));
  return all;
}

Schedule Call::schedule(size_t i, double low, double high) const {
  if (!is<Schedule>(i)) return Schedule(number(i, low, high));
  const auto& own = as<Schedule>(i, "");
  for (const Schedule::Point& point : own.points()) {
    if (point.value < low || point.value > high) refuse(i, fmt::format("numbers from {} to {}", low, high));
  }
  return own;
}

Window Call::window(size_t i) const {
  const auto extent = [&](size_t at, size_t least) {
    const Shape sides = shape(at, least);
    if (sides.size() > 2) refuse(at, "a number, or a height and a width");
    return graph::Extent(sides.front(), sides.back());
  };
  return {extent(i, 1), extent(i + 1, 1), extent(i + 2, 0), extent(i + 3, 0)};
}

Graph& Call::graph() const {
  if (!stage().graph || performance.is_in_layer())
    fail("there is no graph in {}", performance.is_in_layer() ? "a layer" : performance.method);
  return *stage().graph;
}

}  // namespace troupe::recorded
