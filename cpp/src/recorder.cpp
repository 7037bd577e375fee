#include "recorder.h"

#include <ATen/record_function.h>

namespace parity {
namespace {

// The callbacks are plain function pointers.
Recorder* recorder = nullptr;

void note(std::string_view source, const at::Tensor& tensor, const Value& numbers) {
  if (!tensor.defined() || tensor.is_nested() || tensor.is_quantized() || tensor.is_meta()) return;
  if (recorder->wants(tensor.numel())) recorder->note(source, elements_of(tensor), numbers);
}

bool is_operator(const at::RecordFunction& function) {
  return std::string_view(function.name()).starts_with("aten::");
}

Value numbers_in(c10::ArrayRef<const c10::IValue> arguments) {
  Value numbers = Value::list();
  for (const c10::IValue& argument : arguments) {
    if (argument.isDouble() || argument.isInt()) {
      numbers.append(Value::of_float(argument.toScalar().toDouble()));
    }
  }
  return numbers;
}

void note_all(std::string_view source, const auto& values, const Value& numbers) {
  const at::DisableRecordFunctionGuard unseen;
  const std::lock_guard lock(recording_lock);
  for (const c10::IValue& value : values) {
    if (value.isTensor()) note(source, value.toTensor(), numbers);
    if (!value.isTensorList()) continue;
    for (const at::Tensor& tensor : value.toTensorVector()) note(source, tensor, numbers);
  }
}

// Inputs count too: a tensor filled through a view or a pointer is no operator's output.
std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& function) {
  if (!is_operator(function) || recorder->depth++) return nullptr;
  note_all("", function.inputs(), Value::list());
  recorder->numbers = numbers_in(function.inputs());
  return nullptr;
}

void on_end(const at::RecordFunction& function, at::ObserverContext*) {
  if (!is_operator(function) || --recorder->depth) return;
  note_all(function.name(), function.outputs(), recorder->numbers);
}

}  // namespace

Recorder::Recorder(const Value& element_counts) : Recording(element_counts) {
  recorder = this;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

Recorder::~Recorder() { at::removeCallback(callback_); }

}  // namespace parity
