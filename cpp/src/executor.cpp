// The C++ side of a step, with libtorch. parity/engine/sides/python.py does the same in Python.
#include <ATen/Parallel.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>

#include "../core/step.h"
#include "arguments.h"
#include "backward.h"
#include "device_poison.h"
#include "devices.h"
#include "draws.h"
#include "given_weights.h"
#include "module_state.h"
#include "recorder.h"
#include "recurrent.h"

namespace parity {
namespace {

// The results of the last repeated call, so that no later one gets their memory by chance.
std::vector<at::Tensor> earlier_results;

// Undoes whatever the code under test did to the grad mode and the dispatcher.
class CleanState {
 public:
  explicit CleanState(at::ScalarType default_dtype) {
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(default_dtype));
  }
  ~CleanState() { c10::AutogradState::set_tls_state(autograd_); }

 private:
  c10::AutogradState autograd_ = c10::AutogradState::get_tls_state();
  c10::impl::ForceDispatchKeyGuard dispatch_keys_{c10::impl::tls_local_dispatch_key_set()};
};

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

// As `_place_of` in parity/engine/sides/python.py.
Value places_of(const std::vector<at::Tensor>& tensors) {
  Value places = Value::list();
  for (const at::Tensor& tensor : tensors) {
    const bool has_place = tensor.layout() == at::kStrided && !tensor.is_nested() &&
                           tensor.numel() && !tensor._is_zerotensor();
    const auto address = reinterpret_cast<uintptr_t>(has_place ? tensor.const_data_ptr() : nullptr);
    places.append(!has_place ? Value()
                             : to_value(std::tuple(address, tensor.element_size(), tensor.sizes(),
                                                   tensor.strides())));
  }
  return places;
}

void observe_places(const Value& settings, const Arguments& arguments, Value& observation) {
  std::vector<at::Tensor> results;
  collect_tensors(observation.at("output"), results);
  Value places = Value::list();
  for (const auto& tensors : {results, arguments.tensors, earlier_results}) {
    places.append(places_of(tensors));
  }
  observation.insert("places", std::move(places));
  if (settings.has("keeps_results") && !results.empty()) earlier_results = std::move(results);
}

void observe_backward(const Value& settings, const Arguments& arguments, Value& observation) {
  const auto seed = static_cast<uint64_t>(settings.at("seed").integer);
  const Value* layout = settings.find("cotangents");
  std::vector<at::Tensor> results;
  collect_tensors(observation.at("output"), results);
  bool ran = false, spoils = false;
  Value error = refusal_of([&] {
    ran = settings.has("twice") ? backward_twice(results, seed, arguments.leaves)
          : layout              ? backward(results, seed, layout->text, &spoils)
                                : backward(results, seed, "");
  });
  Value launched = refusal_of(throw_if_a_launch_failed);
  if (error.is(Value::Kind::None)) error = std::move(launched);
  if (!error.is(Value::Kind::None)) observation.insert("backward_error", std::move(error));
  if (!step.raised_in.empty()) observation.insert("raised_in", Value::of_string(step.raised_in));
  observe_hazard(observation);
  if (spoils) observation.insert("spoils_gradient", Value::of_bool(true));
  if (ran) observation.insert("is_differentiable", Value::of_bool(true));
}

void observe_arguments(const Arguments& arguments, Value& observation) {
  Value gradients = Value::list();
  for (const at::Tensor& leaf : arguments.leaves) {
    gradients.append(leaf.defined() ? Value::of_tensor(leaf.grad()) : Value());
  }
  observation.insert("arguments", as_they_are_now(arguments.tensors));
  observation.insert("input_grad", std::move(gradients));
}

}  // namespace

const char* message_of(const std::exception& error) {
  const auto* of_torch = dynamic_cast<const c10::Error*>(&error);
  return of_torch ? of_torch->what_without_backtrace() : error.what();
}

std::function<void()> use_threads(int count) {
  const int before = at::get_num_threads();
  at::set_num_threads(count);
  return [before] { at::set_num_threads(before); };
}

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
  const CleanState clean(from_value<at::ScalarType>(settings.at("default_dtype")));
  if (!settings.has("keeps_results")) earlier_results.clear();

  const auto arguments = materialize(settings, device, request.items[1]);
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
  std::optional<NativeRecurrence> recurrence;
  std::optional<DevicePoison> poison;
  if (!device.is_cpu()) recurrence.emplace();
  if (!device.is_cpu() && step.is_poisoned) {
    const Value* of_freed_memory = settings.find("poison");
    poison.emplace(static_cast<uint8_t>(~(of_freed_memory ? of_freed_memory->integer : 0)));
  }
  const Value* draws_seed = settings.find("draws_seed");
  seed_generators(draws_seed ? static_cast<uint64_t>(draws_seed->integer) : seed);
  std::optional<Draws> draws;
  if (settings.at("watch_draws").to_bool()) draws.emplace(device);

  std::optional<Recorder> recorder;
  if (const Value* element_counts = settings.find("record")) recorder.emplace(*element_counts);
  const auto call = [&](const Value& given) {
    Value observation = call_once(entry, method, given, throw_if_a_launch_failed);
    if (draws) draws->report(observation);
    return observation;
  };
  const auto call_seeded = [&](uint64_t own_seed, const Value& given) {
    return seed_generators(own_seed), call(given);
  };
  Value observation = settings.has("sweep") ? sweep(values, call_seeded) : call(values);
  draws.reset();
  const bool has_result = !is_construction && observation.has("output");
  const bool wants_backward = settings.at("backward").to_bool() && has_result;
  if (has_result && step.is_probe) observe_places(settings, arguments, observation);
  if (wants_backward) observe_backward(settings, arguments, observation);
  if (recorder) observation.insert("operators", recorder->finish());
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
  if (!arguments.tensors.empty()) observe_arguments(arguments, observation);
  if (subject.module) {
    if (wants_backward) observation.insert("param_grad", take_gradients(*subject.module));
    const Value parameters = subject.module->parameters(), buffers = subject.module->buffers();
    observation.insert("parameters", changes ? changes->among(parameters) : parameters);
    observation.insert("buffers", changes ? changes->among(buffers) : buffers);
  }
  return observation;
}

}  // namespace parity
