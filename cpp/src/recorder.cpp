#include "recorder.h"

#include <ATen/record_function.h>
#include <parity/compound.h>
#include <parity/wire.h>

namespace parity {
namespace {

// The callbacks are plain function pointers.
Recorder* recorder = nullptr;

bool is_operator(const at::RecordFunction& function) {
  return std::string_view(function.name()).starts_with("aten::");
}

void note_all(std::string_view source, const auto& values) {
  const at::DisableRecordFunctionGuard unseen;
  for (const c10::IValue& value : values) {
    if (value.isTensor()) recorder->note(source, value.toTensor());
    if (!value.isTensorList()) continue;
    for (const at::Tensor& tensor : value.toTensorVector()) recorder->note(source, tensor);
  }
}

// Inputs count too: a tensor filled through a view or a pointer is no operator's output.
std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& function) {
  if (is_operator(function) && recorder->depth++ == 0) note_all("", function.inputs());
  return nullptr;
}

void on_end(const at::RecordFunction& function, at::ObserverContext*) {
  if (!is_operator(function) || --recorder->depth) return;
  note_all(function.name(), function.outputs());
}

}  // namespace

Recorder::Recorder(const Value& element_counts)
    : wanted_(from_value<std::set<int64_t>>(element_counts)) {
  recorder = this;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

Recorder::~Recorder() { at::removeCallback(callback_); }

void Recorder::note(std::string_view source, const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_nested() || tensor.is_quantized() || tensor.is_meta()) return;
  if (!wanted_.contains(tensor.numel())) return;
  const at::Tensor dense = dense_on_cpu(tensor);
  if (!seen_.emplace(content_hash(dense), dense.sizes().vec()).second) return;
  records.append(to_value(std::pair(source, dense.clone())));
}

}  // namespace parity
