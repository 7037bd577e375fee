#include "recording.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <parity/compound.h>
#include <parity/tap.h>

#include <algorithm>
#include <map>

#include "step.h"
#include "stores.h"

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

constexpr size_t kMostStores = 1 << 22;
constexpr std::string_view kTap = "parity_tap";

// The innermost frames outside libtorch.
Value frames_of(void* const* addresses, size_t count, size_t most) {
  static std::map<void*, Value> known;  // dladdr walks all of a library's symbols
  Value frames = Value::list();
  for (size_t index = 0; index < count && frames.items.size() < most; ++index) {
    const auto [place, is_new] = known.try_emplace(addresses[index]);
    if (is_new) place->second = frame_at(addresses[index]);
    if (!place->second.is(Value::Kind::None)) frames.append(place->second);
  }
  return frames;
}

Value call_stack() {
  void* addresses[96];
  return frames_of(addresses, backtrace(addresses, std::size(addresses)), 20);
}

}  // namespace

Recording::Recording(const Value& element_counts)
    : wanted_(from_value<std::set<int64_t>>(element_counts)) {
  const std::lock_guard lock(recording_lock);
  recording = this;
  if (parity_start_tracing && step.is_traced) parity_start_tracing(&count_, kMostStores);
}

Recording::~Recording() {
  if (parity_stop_tracing) parity_stop_tracing(nullptr);
  const std::lock_guard lock(recording_lock);
  recording = nullptr;
}

bool Recording::wants_piece(int64_t count) const {
  return count && std::ranges::any_of(wanted_, [&](int64_t whole) { return whole % count == 0; });
}

void Recording::note(std::string_view source, const Elements& elements, const Value& numbers) {
  const size_t hash = std::hash<std::string_view>()(elements.bytes);
  // Two equal rows are still two pieces of their tensor.
  if (seen_.emplace(hash, elements.sizes).second || source == kTap) {
    add(source, elements, numbers, call_stack());
  }
}

Value Recording::finish() {
  const auto add_place = [](const StoresOfPlace& place) {
    const auto* bytes = reinterpret_cast<const char*>(place.stores);
    const std::vector<int64_t> sizes{int64_t(place.count), sizeof(Store) / sizeof(double)};
    Value width = Value::list();
    width.append(Value::of_float(place.width));
    recording->add("parity_store", {Dtype::Float64, sizes, {bytes, place.count * sizeof(Store)}},
                   width, frames_of(place.stack, place.depth, place.depth));
  };
  if (parity_stop_tracing && !parity_stop_tracing(add_place)) {
    throw Fault{text_of("C++ stores over ", kMostStores, " numbers in one call")};
  }
  return std::move(records_);
}

void Recording::add(std::string_view source, const Elements& elements, const Value& numbers,
                    Value stack) {
  Value record = Value::list();
  record.append(to_value(source));
  record.append(Value::of_tensor(tensor_of(elements)));
  record.append(numbers);
  record.append(std::move(stack));
  records_.append(std::move(record));
  ++count_;
}

bool is_recording() { return recording; }

void show(std::string_view source, const Elements& elements) {
  const std::lock_guard lock(recording_lock);
  int64_t count = 1;
  for (const int64_t size : elements.sizes) count *= size;
  if (recording && (source == kTap ? recording->wants_piece(count) : recording->wants(count))) {
    recording->note(source, elements, Value::list());
  }
}

extern "C" void parity_tap_sink(const float* values, size_t count) {
  if (!values) return;
  const std::string_view bytes(reinterpret_cast<const char*>(values), count * sizeof(float));
  show(kTap, {Dtype::Float32, {static_cast<int64_t>(count)}, bytes});
}

}  // namespace parity
