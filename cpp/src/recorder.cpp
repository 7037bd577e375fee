#include "recorder.h"

#include <ATen/ops/from_blob.h>
#include <ATen/record_function.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <parity/compound.h>
#include <parity/tap.h>
#include <parity/wire.h>

#include <map>
#include <mutex>

namespace parity {
namespace {

// The callbacks are plain function pointers.
Recorder* recorder = nullptr;
std::mutex recorder_lock;  // a tap may come from any thread

// [library, offset], or None inside libtorch. This library has no name.
Value frame_at(void* address) {
  Dl_info own, found;
  if (!dladdr(&recorder, &own) || !dladdr(address, &found)) return Value();
  const std::string_view path = found.dli_fbase == own.dli_fbase ? "" : found.dli_fname;
  if (path.find("/libtorch") != path.npos || path.find("/libc10") != path.npos) return Value();
  // A return address lies just past its call.
  const auto offset = static_cast<char*>(address) - static_cast<char*>(found.dli_fbase);
  return to_value(std::pair<std::string_view, int64_t>(path, offset - 1));
}

// The innermost frames outside libtorch.
Value call_stack() {
  constexpr size_t kKept = 20;
  static std::map<void*, Value> known;  // dladdr walks all of a library's symbols
  void* addresses[96];
  Value frames = Value::list();
  const int count = backtrace(addresses, std::size(addresses));
  for (int index = 0; index < count && frames.items.size() < kKept; ++index) {
    const auto [place, is_new] = known.try_emplace(addresses[index]);
    if (is_new) place->second = frame_at(addresses[index]);
    if (!place->second.is(Value::Kind::None)) frames.append(place->second);
  }
  return frames;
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
  const std::lock_guard lock(recorder_lock);
  for (const c10::IValue& value : values) {
    if (value.isTensor()) recorder->note(source, value.toTensor(), numbers);
    if (!value.isTensorList()) continue;
    for (const at::Tensor& tensor : value.toTensorVector()) recorder->note(source, tensor, numbers);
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

extern "C" void parity_tap_sink(const float* values, size_t count) {
  const std::lock_guard lock(recorder_lock);
  if (!recorder || !values) return;
  const at::DisableRecordFunctionGuard unseen;
  const auto size = static_cast<int64_t>(count);
  recorder->note("parity_tap", at::from_blob(const_cast<float*>(values), {size}, at::kFloat),
                 Value::list());
}

Recorder::Recorder(const Value& element_counts)
    : wanted_(from_value<std::set<int64_t>>(element_counts)) {
  const std::lock_guard lock(recorder_lock);
  recorder = this;
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
}

Recorder::~Recorder() {
  const std::lock_guard lock(recorder_lock);
  at::removeCallback(callback_);
  recorder = nullptr;
}

void Recorder::note(std::string_view source, const at::Tensor& tensor, const Value& numbers) {
  if (!tensor.defined() || tensor.is_nested() || tensor.is_quantized() || tensor.is_meta()) return;
  if (!wanted_.contains(tensor.numel())) return;
  const at::Tensor dense = dense_on_cpu(tensor);
  if (!seen_.emplace(content_hash(dense), dense.sizes().vec()).second) return;
  Value record = to_value(std::pair(source, dense.clone()));
  record.append(numbers);
  record.append(call_stack());
  records.append(std::move(record));
}

}  // namespace parity
