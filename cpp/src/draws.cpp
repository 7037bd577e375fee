#include "draws.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <parity/compound.h>

namespace parity {
namespace {

// The callbacks are plain function pointers.
Draws* draws = nullptr;

// A composite operator such as dropout does not count, since Python sees only its parts.
bool may_draw(const at::RecordFunction& function) {
  const auto name = function.operator_name();
  const auto found = name ? c10::Dispatcher::singleton().findOp(*name) : std::nullopt;
  return found && found->hasTag(at::Tag::nondeterministic_seeded) &&
         !found->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& function) {
  if (!may_draw(function)) return nullptr;
  draws->enter();
  struct Drawing : at::ObserverContext {};
  return std::make_unique<Drawing>();
}

void after_operator(const at::RecordFunction& function, at::ObserverContext* drawing) {
  if (!drawing) return;
  const auto& outputs = function.outputs();
  const bool has_tensor = !outputs.empty() && outputs[0].isTensor();
  draws->leave(function.name(), has_tensor ? outputs[0].toTensor() : at::Tensor());
}

}  // namespace

Draws::Draws(at::Device device) : device_(device) {
  draws = this;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(before_operator, after_operator)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

Draws::~Draws() { at::removeCallback(callback_); }

std::vector<at::Tensor> Draws::states() const {
  std::vector<at::Tensor> found{at::globalContext().defaultGenerator(at::kCPU).get_state()};
  if (!device_.is_cpu()) found.push_back(at::globalContext().defaultGenerator(device_).get_state());
  return found;
}

void Draws::enter() {
  const at::DisableRecordFunctionGuard unseen;
  if (depth_++ == 0) before_ = states();
}

void Draws::leave(const char* name, const at::Tensor& filled) {
  const at::DisableRecordFunctionGuard unseen;
  if (--depth_ || !filled.defined() || filled.layout() != at::kStrided) return;
  const auto now = states();
  if (now.front().equal(before_.front()) && now.back().equal(before_.back())) return;
  layouts_.append(to_value(std::tuple(std::string(name), filled.sizes(), filled.strides())));
}

void Draws::report(Value& observation) {
  if (layouts_.items.empty()) return;
  observation.insert("generators", to_value(states()));
  observation.insert("draws", std::exchange(layouts_, Value::list()));
}

}  // namespace parity
