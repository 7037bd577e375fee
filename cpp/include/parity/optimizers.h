// What is observed of an optimizer. parity/libtorch/apis/optim/observer.py does the same in Python.
#pragma once

#include <parity/driver.h>
#include <torch/optim.h>

namespace parity {

class OptimizerObserver : public Driver {
 protected:
  virtual Value fields_of(const torch::optim::OptimizerOptions& given) = 0;
  virtual Value fields_of(const torch::optim::OptimizerParamState& given) = 0;

  void observe_step(const at::Tensor& loss) {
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
    seen.insert("loss", loss.defined() ? settled(loss) : Value());
    append(std::move(seen));
  }

  void observe_options(const torch::optim::OptimizerParamGroup& group) {
    append(fields_of(group.options()));
  }

  void observe_dtype(at::ScalarType dtype) {
    bool has_followed = true;
    for (const at::Tensor& parameter : parameters)
      has_followed &= is_all_in(dtype, state_of(parameter));
    result = to_value(has_followed);
  }

  std::vector<at::Tensor> parameters;  // each once
  std::unique_ptr<torch::optim::Optimizer> optimizer;

 private:
  void append(Value item) {
    if (result.is(Value::Kind::None)) result = Value::list();
    result.append(std::move(item));
  }

  Value state_of(const at::Tensor& parameter) {
    const auto found = optimizer->state().find(parameter.unsafeGetTensorImpl());
    return found == optimizer->state().end() ? Value() : fields_of(*found->second);
  }

  // Numbers, tensors and lists of them as one vector, since the two sides hold state differently.
  static at::Tensor flat(const Value& value, const at::Tensor& like) {
    if (value.is(Value::Kind::Tensor)) return value.tensor.to_dense().flatten().to(like.options());
    std::vector<at::Tensor> parts{at::empty({0}, like.options())};
    if (value.is(Value::Kind::Int) || value.is(Value::Kind::Float)) {
      parts.push_back(at::full({1}, value.to_float(), like.options()));
    }
    for (const Value& item : value.items) parts.push_back(flat(item, like));
    return at::cat(parts);
  }

  // Numbers and zeros aside, which the two sides hold differently.
  static bool is_all_in(at::ScalarType dtype, const Value& state) {
    if (state.is(Value::Kind::Tensor)) {
      const at::Tensor& tensor = state.tensor;
      return tensor.scalar_type() == dtype || !tensor.dim() || !tensor.any().item<bool>();
    }
    return std::ranges::all_of(state.items,
                               [&](const Value& part) { return is_all_in(dtype, part); });
  }

  // Whether a run that has diverged gives an infinity or NaN depends on the order of operations.
  static Value settled(const at::Tensor& tensor) {
    return to_value(tensor.detach().where(tensor.isfinite(), NAN));
  }
};

// An option that C++ takes as one of two enumerators, and Python by name.
template <class Enum>
Enum choice(const Call& call, const char* name, std::map<std::string, Enum> known, Enum fallback) {
  if (!call.has(name)) return fallback;
  const auto found = known.find(call.get<std::string>(name));
  if (found == known.end()) call.value(name).reject("an enumerator");
  return found->second;
}

}  // namespace parity
