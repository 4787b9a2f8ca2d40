#pragma once

// One call of a method of an algorithm from Python. The method's own calls are carried out on the C++ graph,
// one by one, whether they come from the class or from a file. So no operation is written twice, and a record
// is checked as any other use of the graph is.

#include <deque>
#include <functional>
#include <map>
#include <variant>

#include <nlohmann/json.hpp>
#include <troupe/algorithm.hpp>

#include "core/config/recording.hpp"

namespace troupe::recorded {

using nlohmann::json;

/// An option's value, or what was worked out from some. The method never sees it unless it asks.
struct Number {
  double value = 0;
  bool is_whole = false;
  std::vector<std::string> keys = {};
};

using AnyDistribution = std::variant<Categorical, Gaussian, SquashedGaussian, ProductDistribution>;

/// What a method knows by a number.
using Object =
    std::variant<std::monostate, Value, Number, Schedule, Graph*, const AgentSpec*, AnyDistribution, Scope,
                 std::shared_ptr<ModelSpec>, std::shared_ptr<NetworkSpec>, std::shared_ptr<Training>>;

/// What a method's calls may draw on.
struct Stage {
  const Config& config;
  const GraphAlgorithm& base;
  Graph* graph = nullptr;
  const AgentSpec* agent = nullptr;
  // In a rehearsal, so that a wrong name is refused where it is written.
  const std::map<std::string, size_t>* columns = nullptr;
  const ModelSpec* model = nullptr;
  bool has_targets = true;
  bool omits_critic = false;  ///< From a blank base's model.
};

/// Gives a set of the base's options the values that they have in the config, where it has them.
void copy_settings(const Config& config, const Options& into);

class Call;
using Operation = std::function<json(const Call&)>;
using Operations = std::map<std::string, Operation, std::less<>>;

void add_value_operations(Operations& all);
void add_graph_operations(Operations& all);
void add_model_operations(Operations& all);
void add_option_operations(Operations& all);

class Performance {
 public:
  Performance(const Stage& stage, std::string method);

  /// Runs the method, and has `take` read what it returns. Throws `UsageError`.
  void run(const json& arguments, const std::function<void(const Call&)>& take);
  /// Within a call: runs a function that the method has passed as a layer.
  Value run_layer(const json& function, const Scope& scope, const Value& x);

  /// Returns the name that the method is to know it by.
  json give(Object object);
  const Object& object(const json& name) const;

  /// Counts memory or time, in numbers, against a limit.
  void spend(size_t numbers);
  /// The next answer follows from these options, and is only as it was while they are.
  void depends_on(const std::vector<std::string>& keys) { depends_on_ = keys; }
  bool is_in_layer() const { return first_in_layer_ > 0; }

  const Stage& stage;
  const std::string method;
  /// By an action's node: the distribution that it is a sample of, or null if the base has chosen it.
  std::map<graph::Id, const AnyDistribution*> sampled;

 private:
  /// Until a function returns. Gives that reply.
  json converse(json prompt);
  [[noreturn]] void refuse(const std::string& why);
  [[noreturn]] void refuse_unrecorded() const;

  Recording::Dialog dialog_;
  std::deque<Object> objects_;
  size_t first_in_layer_ = 0;
  size_t spent_ = 0;
  std::vector<std::string> depends_on_;
};

/// An operation's arguments, from 0. Each reader throws if there is something else.
class Call {
 public:
  Call(Performance& performance, const json& words) : performance(performance), words_(words) {}

  const json& operator[](size_t i) const;
  bool has(size_t i) const { return !(*this)[i].is_null(); }
  template <class T>
  bool is(size_t i) const {
    return (*this)[i].contains("#") && std::holds_alternative<T>(performance.object((*this)[i]));
  }
  template <class T>
  const T& as(size_t i, const char* noun) const {
    if (!is<T>(i)) refuse(i, noun);
    return std::get<T>(performance.object((*this)[i]));
  }
  /// The items of a list, as arguments.
  std::pair<Call, size_t> list(size_t i) const;

  Value value(size_t i) const { return as<Value>(i, "a value of the graph"); }
  std::optional<Value> value_or_none(size_t i) const {
    return has(i) ? std::optional(value(i)) : std::nullopt;
  }
  std::vector<Value> values(size_t i) const;
  graph::Operand operand(size_t i) const;
  Number any_number(size_t i) const;
  double number(size_t i, double low = -infinity, double high = infinity) const;
  int64_t whole(size_t i, double low, double high) const;
  size_t count(size_t i, size_t least = 0) const;
  int axis(size_t i) const { return static_cast<int>(whole(i, -8, 7)); }
  bool flag(size_t i) const;
  std::string text(size_t i) const;
  /// A name in a batch and in a report.
  std::string key(size_t i) const;
  /// A name for tensors in a checkpoint.
  std::string part(size_t i) const;
  std::vector<std::string> texts(size_t i) const;
  /// Its place among these.
  size_t choice(size_t i, std::span<const std::string_view> names) const;
  Shape shape(size_t i, size_t least = 1) const;
  std::vector<float> row(size_t i) const;
  Schedule schedule(size_t i, double low, double high) const;
  /// From here on: the kernel, the stride, and the padding before and after.
  Window window(size_t i) const;

  const Stage& stage() const { return performance.stage; }
  Graph& graph() const;
  json give(Object object) const { return performance.give(std::move(object)); }
  json give_or_none(const std::optional<Value>& own) const { return own ? give(*own) : json(); }
  json give(const Value& first, const Value& second) const {
    json both = json::array({give(first)});
    return both.push_back(give(second)), both;
  }

  Performance& performance;

 private:
  Call(Performance& performance, const json& words, const json& name)
      : performance(performance), words_(words), first_(0), name_(&name) {}
  [[noreturn]] void refuse(size_t i, const std::string& noun) const;

  const json& words_;
  size_t first_ = 1;
  const json* name_ = nullptr;  ///< The operation's, unless the words start with it.
};

}  // namespace troupe::recorded
