#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randn.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <parity/call.h>
#include <parity/executor.h>
#include <parity/wire.h>

#include <cstdio>
#include <cstring>
#include <iostream>

namespace parity {
namespace {

// Lives from a construction until the next one.
Subject subject;
std::vector<std::shared_ptr<void>> step_storage;

struct Argument {
  at::Tensor tensor;
  at::Tensor leaf;  // defined if the gradient is wanted
};

// `description` is [dtype, sizes, strides, wants gradient, the storage that the strides span].
Argument materialize(const Value& description, at::Device device) {
  const auto& fields = description.items;
  const auto dtype = fields[0].to_dtype();
  const auto sizes = from_value<std::vector<int64_t>>(fields[1]);
  const auto strides = from_value<std::vector<int64_t>>(fields[2]);
  const std::string_view bytes = fields[4].bytes;

  auto span = at::empty({static_cast<int64_t>(bytes.size() / c10::elementSize(dtype))}, dtype);
  if (!bytes.empty()) std::memcpy(span.mutable_data_ptr(), bytes.data(), bytes.size());
  const auto copy = [&] {
    return span.to(device, dtype, false, /*copy=*/true).as_strided(sizes, strides).detach();
  };
  Argument argument{copy(), {}};
  if (!fields[3].to_bool()) return argument;

  // The callee gets a tensor that is no leaf, so that it may work in place.
  argument.leaf = argument.tensor.requires_grad_();
  if (argument.leaf.is_contiguous()) {
    argument.tensor = argument.leaf.clone();
  } else if (std::find(strides.begin(), strides.end(), 0) == strides.end()) {
    argument.tensor = copy().copy_(argument.leaf);
  }
  return argument;
}

void resolve(Value& value, const std::vector<Argument>& arguments) {
  if (value.is(Value::Kind::TensorIndex)) {
    value = Value::of_tensor(arguments.at(value.integer).tensor);
  }
  for (Value& item : value.items) resolve(item, arguments);
}

void collect_tensors(const Value& value, std::vector<at::Tensor>& found) {
  if (value.is(Value::Kind::Tensor)) found.push_back(value.tensor);
  for (const Value& item : value.items) collect_tensors(item, found);
}

// A random cotangent, because a sum hides faults behind a softmax or a norm.
void backward(const Value& output, uint64_t seed) {
  std::vector<at::Tensor> tensors;
  collect_tensors(output, tensors);
  for (const at::Tensor& tensor : tensors) {
    ++seed;
    if (!tensor.requires_grad()) continue;
    const auto wide = tensor.is_complex() ? at::kComplexDouble : at::kDouble;
    const auto drawn = at::randn(tensor.sizes(), at::detail::createCPUGenerator(seed), wide);
    tensor.backward(drawn.to(tensor.device(), tensor.scalar_type()), /*retain_graph=*/true);
  }
}

// Runs `action`, and returns the message of what it threw, or None.
template <class Action>
Value refusal_of(Action action) {
  try {
    action();
    return Value();
  } catch (const Fault&) {
    throw;
  } catch (const Inexpressible&) {
    throw;
  } catch (const std::bad_alloc&) {
    std::fputs("std::bad_alloc: out of memory\n", stderr);
    std::abort();
  } catch (const c10::Error& error) {
    return Value::of_string(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return Value::of_string(error.what());
  } catch (...) {
    return Value::of_string("something that is not a std::exception");
  }
}

Value single(const char* key, Value item) {
  Value map = Value::map();
  map.insert(key, std::move(item));
  return map;
}

// Undoes whatever the code under test did to the grad mode and the dispatcher.
class CleanState {
 public:
  explicit CleanState(at::ScalarType default_dtype) {
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(default_dtype));
  }
  ~CleanState() {
    c10::AutogradState::set_tls_state(autograd_);
    step_storage.clear();
  }

 private:
  c10::AutogradState autograd_ = c10::AutogradState::get_tls_state();
  c10::impl::ForceDispatchKeyGuard dispatch_keys_{c10::impl::tls_local_dispatch_key_set()};
};

std::vector<at::Tensor> generator_states(at::Device device) {
  const auto state = [](at::Device of) {
    return at::globalContext().defaultGenerator(of).get_state();
  };
  return {state(at::kCPU), state(device)};
}

void seed_generators(uint64_t seed, at::Device device) {
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  cpu.set_current_seed(seed);
  if (device.is_cpu()) return;
  at::Generator accelerator = at::globalContext().defaultGenerator(device);
  accelerator.set_current_seed(seed);
}

// Returns the module's tensors as they were built, then replaces them with `weights`.
Value load_weights(const Value& weights, at::Device device) {
  Value observation = Value::map();
  if (!subject.module) return observation;
  if (!device.is_cpu()) subject.module->to(device);
  observation.insert("parameters", subject.module->parameters());
  observation.insert("buffers", subject.module->buffers());

  // All are copied before any is written, because two names may share a tensor.
  const c10::NoGradGuard no_grad;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies;
  for (const size_t group : {1, 3}) {
    auto& items = observation.items[group].items;
    for (size_t index = 0; index < items.size(); index += 2) {
      at::Tensor& own = items[index + 1].tensor;
      const Value* given = weights.find(items[index].text);
      if (given && given->tensor.sizes() == own.sizes()) copies.emplace_back(own, given->tensor);
      own = own.clone();
    }
  }
  for (auto& [own, given] : copies) own.copy_(given);
  return observation;
}

void observe_module(Value& observation) {
  Value gradients = subject.module->parameters();
  for (Value& item : gradients.items) {
    if (!item.is(Value::Kind::Tensor)) continue;
    const at::Tensor parameter = item.tensor;
    item = Value::of_tensor(parameter.grad());
    parameter.mutable_grad().reset();
  }
  observation.insert("param_grad", std::move(gradients));
  observation.insert("parameters", subject.module->parameters());
  observation.insert("buffers", subject.module->buffers());
}

// `request` is [settings, [values, weights]]; the tensors in the settings serve all three.
Value run_step(Value& request) {
  const Value& settings = request.items[0];
  Value& values = request.items[1].items[0];
  Value& weights = request.items[1].items[1];
  const EntryFunction entry = find_entry(settings.at("entry").text);
  const at::Device device(settings.at("device").text);
  const auto seed = static_cast<uint64_t>(settings.at("seed").integer);
  const bool watch_draws = settings.at("watch_draws").to_bool();
  const CleanState clean(settings.at("default_dtype").to_dtype());

  std::vector<Argument> arguments;
  for (const Value& tensor : settings.at("tensors").items) {
    arguments.push_back(materialize(tensor, device));
  }
  resolve(request.items[1], arguments);

  Call call(subject, settings.at("method").text, values);
  if (call.constructing() || settings.at("stateless").to_bool()) {
    subject = Subject();
  } else if (!subject.object) {
    throw Fault{"the construction failed, so there is nothing to call"};
  }
  const Value& train = settings.at("train");
  if (subject.module && !train.is(Value::Kind::None)) subject.module->train(train.to_bool());
  seed_generators(seed, device);
  std::vector<at::Tensor> before;
  if (watch_draws) before = generator_states(device);

  Value output;
  Value error = refusal_of([&] { output = entry(call); });
  if (!error.is(Value::Kind::None)) return single("error", std::move(error));
  const auto after = watch_draws ? generator_states(device) : before;
  const bool drew = watch_draws && !(before[0].equal(after[0]) && before[1].equal(after[1]));

  Value observation = call.constructing() ? load_weights(weights, device) : single("output", output);
  if (drew) observation.insert("drew", Value::of_bool(true));
  if (call.constructing()) return observation;
  error = refusal_of([&] { backward(output, seed); });
  if (!error.is(Value::Kind::None)) observation.insert("backward_error", std::move(error));

  if (!arguments.empty()) {
    Value after_call = Value::list(), gradients = Value::list();
    for (const Argument& argument : arguments) {
      after_call.append(Value::of_tensor(argument.tensor));
      gradients.append(argument.leaf.defined() ? Value::of_tensor(argument.leaf.grad()) : Value());
    }
    observation.insert("arguments", std::move(after_call));
    observation.insert("input_grad", std::move(gradients));
  }
  if (subject.module) observe_module(observation);
  return observation;
}

}  // namespace

void hold_for_step(std::shared_ptr<void> storage) { step_storage.push_back(std::move(storage)); }

std::string serve(std::string_view message) {
  std::string response;
  const auto fail = [&](const char* kind, std::string reason) {
    response.clear();
    encode(single(kind, Value::of_string(std::move(reason))), response);
  };
  try {
    Value request = decode(message);
    // The code under test runs inside another refusal_of, so what is caught here is ours.
    const Value error = refusal_of([&] { encode(run_step(request), response); });
    if (!error.is(Value::Kind::None)) fail("fault", error.text);
  } catch (const Inexpressible& problem) {
    fail("absent", problem.message);
  } catch (const Fault& fault) {
    fail("fault", fault.message);
  }
  // What the step printed must be in the log before Python reads it.
  std::cout.flush();
  std::fflush(nullptr);
  return response;
}

}  // namespace parity
