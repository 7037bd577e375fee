#include "recording.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <parity/compound.h>
#include <parity/tap.h>

#include <map>

namespace parity {

Recording* recording = nullptr;
std::mutex recording_lock;

namespace {

// [library, offset], or None inside libtorch. This library has no name.
Value frame_at(void* address) {
  Dl_info own, found;
  if (!dladdr(&recording, &own) || !dladdr(address, &found)) return Value();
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

}  // namespace

Recording::Recording(const Value& element_counts)
    : wanted_(from_value<std::set<int64_t>>(element_counts)) {
  const std::lock_guard lock(recording_lock);
  recording = this;
}

Recording::~Recording() {
  const std::lock_guard lock(recording_lock);
  recording = nullptr;
}

void Recording::note(std::string_view source, const Elements& elements, const Value& numbers) {
  if (!seen_.emplace(std::hash<std::string_view>()(elements.bytes), elements.sizes).second) return;
  Value record = Value::list();
  record.append(to_value(source));
  record.append(Value::of_tensor(tensor_of(elements)));
  record.append(numbers);
  record.append(call_stack());
  records.append(std::move(record));
}

bool is_recording() { return recording; }

void show(std::string_view source, const Elements& elements) {
  const std::lock_guard lock(recording_lock);
  int64_t count = 1;
  for (const int64_t size : elements.sizes) count *= size;
  if (recording && recording->wants(count)) recording->note(source, elements, Value::list());
}

extern "C" void parity_tap_sink(const float* values, size_t count) {
  if (!values) return;
  const std::string_view bytes(reinterpret_cast<const char*>(values), count * sizeof(float));
  show("parity_tap", {Dtype::Float32, {static_cast<int64_t>(count)}, bytes});
}

}  // namespace parity
