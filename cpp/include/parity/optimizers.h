// Drives an optimizer or a scheduler. parity/scripts/ does the same in Python.
#pragma once

#include <parity/module_methods.h>
#include <parity/port.h>
#include <torch/optim.h>

namespace parity {

// Numbers, tensors and lists of them as one vector, since the two sides hold state differently.
inline at::Tensor flat(const Value& value, const at::Tensor& like) {
  if (value.is(Value::Kind::Tensor)) return value.tensor.to_dense().flatten().to(like.options());
  std::vector<at::Tensor> parts{at::empty({0}, like.options())};
  if (value.is(Value::Kind::Int) || value.is(Value::Kind::Float)) {
    parts.push_back(at::full({1}, value.to_float(), like.options()));
  }
  for (const Value& item : value.items) parts.push_back(flat(item, like));
  return at::cat(parts);
}

// Numbers and zeros aside, which the two sides hold differently.
inline bool is_all_in(at::ScalarType dtype, const Value& state) {
  if (state.is(Value::Kind::Tensor)) {
    const at::Tensor& tensor = state.tensor;
    return tensor.scalar_type() == dtype || !tensor.dim() || !tensor.any().item<bool>();
  }
  return std::ranges::all_of(state.items, [&](const Value& part) { return is_all_in(dtype, part); });
}

// Whether a run that has diverged gives an infinity or NaN depends on the order of operations.
inline Value settled(const at::Tensor& tensor) {
  return to_value(tensor.detach().where(tensor.isfinite(), NAN));
}

template <class Optimizer, class Options, class State>
struct Training {
  Options (*options_from)(Call&);
  Value (*options_to)(const Options&);
  Value (*state_to)(const State&);
  std::vector<at::Tensor> parameters = {};  // each once
  std::unique_ptr<Optimizer> optimizer = {};
  std::string checkpoint = {};

  torch::optim::OptimizerParamGroup group(Call& call, const Value& given) {
    auto tensors = from_value<std::vector<at::Tensor>>(given.at("params"));
    for (const at::Tensor& tensor : tensors) {
      const auto is_same = [&](const at::Tensor& other) { return other.is_same(tensor); };
      if (std::none_of(parameters.begin(), parameters.end(), is_same)) {
        parameters.push_back(tensor.requires_grad_());
      }
    }
    if (!given.has("options")) return {tensors};
    Call inner(call.subject, "", given.at("options"));
    return {tensors, std::make_unique<Options>(options_from(inner))};
  }

  at::Tensor evaluate(int64_t unused, bool sparse, bool views) {
    optimizer->zero_grad();
    at::Tensor loss = at::zeros({}, at::kDouble);
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (static_cast<int64_t>(index) == unused) continue;
      loss = loss + ((parameters[index] - 0.5).abs().square() + 1).sqrt().sum() * (index + 1.0);
    }
    if (loss.requires_grad()) loss.backward();
    for (const at::Tensor& parameter : parameters) {
      at::Tensor& gradient = parameter.mutable_grad();
      if (gradient.defined() && (sparse || views))
        gradient = sparse ? gradient.to_sparse(1) : gradient.view_as(parameter);
    }
    return loss.detach();
  }

  Value state_of(const at::Tensor& parameter) {
    const auto found = optimizer->state().find(parameter.unsafeGetTensorImpl());
    if (found == optimizer->state().end()) return Value();
    return state_to(static_cast<State&>(*found->second));
  }

  Value observe() {
    Value values = Value::list(), states = Value::list(), seen = Value::map();
    for (const at::Tensor& parameter : parameters) {
      values.append(settled(parameter));
      const Value fields = state_of(parameter);
      Value state = Value::map();
      for (size_t index = 0; index < fields.items.size(); index += 2) {
        const at::Tensor vector = flat(fields.items[index + 1], parameter.detach()).detach();
        if (vector.any().item<bool>()) state.insert(fields.items[index].text, settled(vector));
      }
      states.append(std::move(state));
    }
    seen.insert("parameters", std::move(values));
    seen.insert("state", std::move(states));
    return seen;
  }

  Value step(Call& call) {
    const auto closure = [&] {
      return evaluate(call.get<int64_t>("unused"), call.get<bool>("sparse"),
                      call.get<bool>("views"));
    };
    Value steps = Value::list();
    for (auto count = call.get<int64_t>("count"); count > 0; --count) {
      const at::Tensor loss = call.get<bool>("closure") ? optimizer->step(closure)
                                                        : (closure(), optimizer->step(nullptr));
      steps.append(observe());
      steps.items.back().insert("loss", loss.defined() ? settled(loss) : Value());
    }
    return steps;
  }

  Value unnoticed_step() {
    std::vector<std::pair<at::Tensor, int64_t>> before;
    for (const at::Tensor& parameter : parameters)
      before.emplace_back(parameter.detach().clone(), parameter._version());
    optimizer->step([&] { return evaluate(-1, false, false); });
    Value unnoticed = Value::list();
    for (const at::Tensor& parameter : parameters) {
      const auto& [old, version] = before[unnoticed.items.size()];
      const bool has_changed = at::is_nonzero((parameter - old).abs().gt(0).any());
      unnoticed.append(to_value(has_changed && parameter._version() == version));
    }
    return unnoticed;
  }

  Value reload(std::optional<at::ScalarType> dtype) {
    const std::string saved = checkpoint_of(*optimizer);
    for (const at::Tensor& parameter : dtype ? parameters : std::vector<at::Tensor>()) {
      parameter.set_data(parameter.detach().to(*dtype));
      parameter.mutable_grad().reset();
    }
    std::vector<torch::optim::OptimizerParamGroup> groups;
    for (const auto& old : optimizer->param_groups()) groups.emplace_back(old.params());
    optimizer = std::make_unique<Optimizer>(groups, static_cast<Options&>(optimizer->defaults()));
    load(*optimizer, saved);
    if (!dtype) return Value();
    bool has_followed = true;
    for (const at::Tensor& parameter : parameters)
      has_followed &= is_all_in(*dtype, state_of(parameter));
    return to_value(has_followed);
  }

  Value run(Call& call) {
    if (call.is("step")) return step(call);
    if (call.is("unnoticed_step")) return unnoticed_step();
    if (call.is("reload")) return reload(call.get<std::optional<at::ScalarType>>("dtype"));
    Value list = Value::list();
    if (call.is("zero_grad")) {
      optimizer->zero_grad(call.get<bool>("set_to_none"));
      for (const at::Tensor& parameter : parameters) list.append(to_value(parameter.grad()));
      return list;
    }
    if (call.is("add_param_group")) optimizer->add_param_group(group(call, call.value("group")));
    if (call.is("set_lr"))
      optimizer->param_groups().back().options().set_lr(call.get<double>("lr"));
    if (call.is("save")) checkpoint = checkpoint_of(*optimizer);
    if (call.is("load")) load(*optimizer, checkpoint);
    if (!call.is("options")) return Value();
    for (auto& each : optimizer->param_groups())
      list.append(options_to(static_cast<Options&>(each.options())));
    return list;
  }
};

template <class Optimizer, class Options, class State>
Value run_optimizer(Call& call, Training<Optimizer, Options, State> fresh) {
  const auto make = [&] {
    std::vector<torch::optim::OptimizerParamGroup> groups;
    for (const Value& given : call.value("params").items)
      groups.push_back(fresh.group(call, given));
    fresh.optimizer = std::make_unique<Optimizer>(groups, fresh.options_from(call));
    return std::move(fresh);
  };
  return call.constructing() ? adopt(call, make) : adopted(call, make).run(call);
}

// An option that C++ takes as one of two enumerators, and Python by name.
template <class Enum>
Enum choice(const Call& call, const char* name, std::map<std::string, Enum> known, Enum fallback) {
  if (!call.has(name)) return fallback;
  const auto found = known.find(call.get<std::string>(name));
  if (found == known.end()) call.value(name).reject("an enumerator");
  return found->second;
}

template <class Make>
Value run_scheduler(Call& call, Make make_scheduler) {
  using torch::optim::OptimizerParamGroup, torch::optim::SGD, torch::optim::SGDOptions;
  struct Scheduled {
    SGD optimizer{std::vector<OptimizerParamGroup>(), SGDOptions(1)};
    std::unique_ptr<std::remove_pointer_t<std::invoke_result_t<Make, SGD&>>> scheduler;
    void add_group(double lr) {
      optimizer.add_param_group({{at::zeros({1})}});
      optimizer.param_groups().back().options().set_lr(lr);
    }
  };
  const auto make = [&] {
    auto made = std::make_unique<Scheduled>();
    for (const double lr : call.get<std::vector<double>>("lrs")) made->add_group(lr);
    made->scheduler.reset(make_scheduler(made->optimizer));
    return made;
  };
  if (call.constructing()) return adopt(call, make);
  auto& self = adopted(call, make);
  if (call.is("add_param_group")) self.add_group(call.get<double>("lr"));
  if (call.is("set_lr"))
    self.optimizer.param_groups().back().options().set_lr(call.get<double>("lr"));
  if (!call.has("metrics")) return Value();
  const auto rates = [&] {
    std::vector<double> all;
    for (auto& group : self.optimizer.param_groups()) all.push_back(group.options().get_lr());
    return all;
  };
  std::vector<std::vector<double>> curve;
  std::vector<int64_t> intervals;
  int64_t waited = 0;
  for (const double metric : call.get<std::vector<double>>("metrics")) {
    const auto before = rates();
    ++waited;
    if constexpr (requires { self.scheduler->step(metric); }) {
      self.scheduler->step(metric);
    } else {
      self.scheduler->step();
    }
    const bool is_wanted =
        call.is("step") || (rates() != before && curve.size() < call.get<size_t>("count"));
    if (!is_wanted) continue;
    if (!curve.empty()) intervals.push_back(waited);
    curve.push_back(rates());
    waited = 0;
  }
  if (call.is("step")) return to_value(curve);
  Value changes = Value::map();
  changes.insert("rates", to_value(curve));
  changes.insert("intervals", to_value(intervals));
  return changes;
}

}  // namespace parity
