#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <malloc.h>
#include <parity/executor.h>
#include <parity/invoke.h>
#include <parity/wire.h>
#include <torch/csrc/autograd/autograd.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <iostream>

#include "arguments.h"
#include "devices.h"
#include "draws.h"
#include "given_weights.h"
#include "module_state.h"
#include "recorder.h"

namespace parity {
namespace {

// Lives from a construction until the next one.
Subject subject;
std::vector<std::shared_ptr<void>> step_storage;
std::map<const void*, at::Tensor> assigned;
Value written = Value::map();  // by the position of each argument

// A sweep answers no more points once their tensors are this large.
constexpr size_t kSweepBytes = 1 << 24;

void collect_tensors(const Value& value, std::vector<at::Tensor>& found) {
  if (value.is(Value::Kind::Tensor)) found.push_back(value.tensor);
  for (const Value& item : value.items) collect_tensors(item, found);
}

// A random cotangent, because a sum hides faults behind a softmax or a norm.
void backward(const Value& output, uint64_t seed) {
  std::vector<at::Tensor> tensors, roots, cotangents;
  collect_tensors(output, tensors);
  for (const at::Tensor& tensor : tensors) {
    ++seed;
    if (!tensor.requires_grad()) continue;
    const auto wide = tensor.is_complex() ? at::kComplexDouble : at::kDouble;
    const auto drawn = at::randn(tensor.sizes(), at::detail::createCPUGenerator(seed), wide);
    roots.push_back(tensor);
    cotangents.push_back(drawn.to(tensor.device(), tensor.scalar_type()));
  }
  if (!roots.empty()) torch::autograd::backward(roots, cotangents, /*retain_graph=*/true);
}

// It depends on the machine, so it is a crash: as a refusal, it would agree with Python's.
[[noreturn]] void out_of_memory(const char* message) {
  std::cerr << "out of memory: " << std::string_view(message, std::strcspn(message, "\n")) << "\n";
  std::abort();
}

// The CPU's allocator throws a plain c10::Error, and TorchScript wraps any error in another.
Value refusal(const char* message) {
  for (const char* sign : {"DefaultCPUAllocator:", "out of memory", "std::bad_alloc"}) {
    if (const char* found = std::strstr(message, sign)) out_of_memory(found);
  }
  return Value::of_string(message);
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
  } catch (const std::bad_alloc& error) {
    out_of_memory(error.what());
  } catch (const c10::OutOfMemoryError& error) {
    out_of_memory(error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return refusal(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return refusal(error.what());
  } catch (...) {
    return Value::of_string("something that is not a std::exception");
  }
}

template <class Action>
Value refusal_of_kernels(Action action) {
  Value thrown = refusal_of(action), launched = refusal_of(throw_if_a_launch_failed);
  return thrown.is(Value::Kind::None) ? launched : thrown;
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
    assigned.clear();
  }

 private:
  c10::AutogradState autograd_ = c10::AutogradState::get_tls_state();
  c10::impl::ForceDispatchKeyGuard dispatch_keys_{c10::impl::tls_local_dispatch_key_set()};
};

Value call_once(EntryFunction entry, std::string_view method, const Value& values,
                std::optional<Draws>& draws) {
  Call call(subject, method, values);
  Value output;
  written = Value::map();
  Value error = refusal_of_kernels([&] { output = entry(call); });
  Value observation = error.is(Value::Kind::None) ? single("output", std::move(output))
                                                  : single("error", std::move(error));
  if (!written.items.empty()) observation.insert("written", std::exchange(written, Value::map()));
  if (draws) draws->report(observation);
  return observation;
}

// Many calls without tensors in one request, each as [seed, values]. Its output is the observation
// of each.
Value sweep(EntryFunction entry, const Value& points, std::optional<Draws>& draws) {
  Value observations = Value::list();
  size_t bytes = 0;
  for (const Value& point : points.items) {
    try {
      seed_generators(static_cast<uint64_t>(point.items.at(0).integer));
      observations.append(call_once(entry, "", point.items.at(1), draws));
    } catch (const Inexpressible& problem) {
      observations.append(single("absent", Value::of_string(problem.message)));
    }
    std::vector<at::Tensor> tensors;
    collect_tensors(observations.items.back(), tensors);
    for (const at::Tensor& tensor : tensors) bytes += tensor.numel() * tensor.element_size();
    if (bytes > kSweepBytes) break;
  }
  return single("output", std::move(observations));
}

// What Python asks about a port between its steps.
Value run_command(std::string_view command, const Value& weights) {
  Value observation = Value::map();
  const auto module = [] {
    if (!subject.module) throw Fault{"the object under test is no module"};
    return subject.module;
  };
  if (command == "release") {
    subject = Subject();
    forget_weights();
  } else if (command == "give") {
    give_weights(weights);
  } else if (command == "give_file") {
    give_weights_file(weights.at("path").text);
  } else if (command == "describe") {
    if (!subject.module) return observation;
    Value description = describe_module(*subject.module);
    description.insert("is_member", Value::of_bool(subject.training != nullptr));
    observation.insert("output", std::move(description));
  } else if (command == "read_training") {
    if (subject.training) observation.insert("output", subject.training());
  } else if (command == "read" || command == "read_buffers") {
    if (command == "read") observation.insert("parameters", module()->parameters());
    observation.insert("buffers", module()->buffers());
  } else if (command == "load") {
    load_weights(*module(), weights);
  } else {
    throw Fault{"there is no command " + std::string(command)};
  }
  return observation;
}

void observe_arguments(const std::vector<Argument>& arguments, Value& observation) {
  Value after_call = Value::list(), gradients = Value::list();
  for (const Argument& argument : arguments) {
    const auto now = assigned.find(argument.tensor.unsafeGetTensorImpl());
    after_call.append(Value::of_tensor(now == assigned.end() ? argument.tensor : now->second));
    gradients.append(argument.leaf.defined() ? Value::of_tensor(argument.leaf.grad()) : Value());
  }
  observation.insert("arguments", std::move(after_call));
  observation.insert("input_grad", std::move(gradients));
}

// `request` is [settings, [values, weights]]; the tensors in the settings serve all three.
Value run_step(Value& request) {
  const Value& settings = request.items[0];
  const Value& values = request.items[1].items[0];
  const Value& weights = request.items[1].items[1];
  const EntryFunction entry = find_entry(settings.at("entry").text);
  const std::string& method = settings.at("method").text;
  const at::Device device(settings.at("device").text);
  run_on(device);
  const auto seed = static_cast<uint64_t>(settings.at("seed").integer);
  const bool is_construction = method == Call::kConstruct, is_port = settings.has("folder");
  const CleanState clean(settings.at("default_dtype").to_dtype());
  if (is_port && chdir(settings.at("folder").text.c_str()))
    throw Fault{"the test's folder is gone"};

  const auto arguments = materialize(settings.at("tensors"), device, request.items[1]);
  if (const Value* command = settings.find("command")) return run_command(command->text, weights);
  if (is_construction || settings.at("stateless").to_bool()) {
    subject = Subject();
  } else if (!subject.object) {
    throw Fault{"the construction failed, so there is nothing to call"};
  }
  const Value& train = settings.at("train");
  if (subject.module && !train.is(Value::Kind::None)) subject.module->train(train.to_bool());
  std::optional<Changes> changes;
  if (subject.module && is_port) changes.emplace(*subject.module);
  seed_generators(seed);
  std::optional<Draws> draws;
  if (settings.at("watch_draws").to_bool()) draws.emplace(device);

  std::optional<Recorder> recorder;
  if (const Value* element_counts = settings.find("record")) recorder.emplace(*element_counts);
  Value observation = settings.has("sweep") ? sweep(entry, values, draws)
                                            : call_once(entry, method, values, draws);
  draws.reset();
  const bool wants_backward =
      settings.at("backward").to_bool() && !is_construction && observation.has("output");
  if (wants_backward) {
    Value error = refusal_of_kernels([&] { backward(observation.at("output"), seed); });
    if (!error.is(Value::Kind::None)) observation.insert("backward_error", std::move(error));
  }
  if (recorder) observation.insert("operators", std::move(recorder->records));
  recorder.reset();
  if (is_construction) forget_weights();  // a port that fuses them needs the memory
  if (observation.has("error")) return observation;

  if (is_construction) {
    if (subject.module && !device.is_cpu()) subject.module->to(device);
    if (subject.module && !is_port) {
      observe_copies(*subject.module, observation);
      load_weights(*subject.module, weights);
    }
    return observation;
  }
  if (!arguments.empty()) observe_arguments(arguments, observation);
  if (subject.module) {
    if (wants_backward) observation.insert("param_grad", take_gradients(*subject.module));
    const Value parameters = subject.module->parameters(), buffers = subject.module->buffers();
    observation.insert("parameters", changes ? changes->among(parameters) : parameters);
    observation.insert("buffers", changes ? changes->among(buffers) : buffers);
  }
  return observation;
}

}  // namespace

void note_assignment(const at::Tensor& given, const at::Tensor& now) {
  assigned[given.unsafeGetTensorImpl()] = now;
}

void note_written(size_t position, Value now) {
  written.append(Value::of_int(position));
  written.append(std::move(now));
}

void hold_for_step(std::shared_ptr<void> storage) { step_storage.push_back(std::move(storage)); }

std::string serve(std::string_view message) {
  std::string response;
  const auto fail = [&](const char* kind, std::string reason) {
    response.clear();
    encode(single(kind, Value::of_string(std::move(reason))), response);
  };
  try {
    Value request = decode(message);
    const Value* spool = request.items[0].find("spool");
    // The code under test runs inside another refusal_of, so what is caught here is ours.
    const Value error =
        refusal_of([&] { encode(run_step(request), response, spool ? spool->text : ""); });
    if (!error.is(Value::Kind::None)) fail("fault", error.text);
    // Python runs next, and needs the memory that a large model's step has freed.
    if (spool && !request.items[0].at("stateless").to_bool()) malloc_trim(0);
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
