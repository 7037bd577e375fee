#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "step.h"

namespace parity {
namespace {

constexpr size_t kAlignment = 64, kSmallestGuard = 4096, kLargestGuard = 1 << 20;
constexpr size_t kDistinctGuards = 7;

bool is_float8(Dtype dtype) {
  return (dtype >= Dtype::Float8E5M2 && dtype <= Dtype::Float8E4M3Fnuz) || dtype == Dtype::Float8E8M0;
}

const char* name_of(Dtype dtype) {
  constexpr const char* kNames[] = {"uint8",   "int8",      "int16",     "int32",
                                    "int64",   "float16",   "float32",   "float64",
                                    "complex32", "complex64", "complex128", "bool"};
  constexpr const char* kUnsigned[] = {"uint16", "uint32", "uint64"};
  if (is_float8(dtype)) return "float8";
  if (dtype >= Dtype::Uint16) return kUnsigned[static_cast<int>(dtype) - 27];
  return dtype == Dtype::BFloat16 ? "bfloat16" : kNames[static_cast<int>(dtype)];
}

// C has no type for a float of 8 or 16 bits, so it passes the bits. Bytes have no sign.
bool fills(const Value& value, Dtype given, Dtype wanted) {
  if (given == Dtype::Float16 || given == Dtype::BFloat16) {
    if (wanted == Dtype::Uint16) return true;
  }
  if (is_float8(given) && wanted == Dtype::Uint8) return true;
  if (value.is(Value::Kind::Bytes) && wanted == Dtype::Int8) return true;
  return wanted == given || wanted == Dtype::Any;
}

// As a float, the first is small enough to show what is added to it. The second spoils a result
// that reads it. Each buffer has its own, or a copy from one guard to another would not show.
char guard_byte(size_t loan) {
  return static_cast<char>((step.is_probe ? 0xfe : 0x3c) - loan % kDistinctGuards);
}

// AddressSanitizer and the emulator of kernels have guards of their own, which know the line.
size_t guard_size(size_t bytes) {
  static const bool is_sanitized = dlsym(RTLD_DEFAULT, "__asan_init");
  if (is_sanitized || step.has_watched_memory) return 0;
  return std::clamp(bytes / kAlignment * kAlignment, kSmallestGuard, kLargestGuard);
}

// C refuses a call by `exit` or `assert`. parity/judge/refusals.py wants to know if it had begun.
void tell_of_written_loans() {
  for (const Step::Loan& loan : step.loans) {
    if (step.lends_device_memory || !is_defined(loan.given)) continue;
    const Elements now = elements_of(loan.memory), given = elements_of(loan.given);
    if (now.bytes.substr(loan.start, loan.bytes) == given.bytes) continue;
    std::fflush(nullptr);
    std::fputs("\n[after it has written to its buffers]", stderr);
    return;
  }
}

void watch_for_the_end() {
  std::atexit(tell_of_written_loans);
  std::signal(SIGABRT, [](int) {
    std::signal(SIGABRT, SIG_DFL);
    tell_of_written_loans();
  });
}

}  // namespace

bool is_buffer(const Value& value) {
  return value.is(Value::Kind::Tensor) || value.is(Value::Kind::Bytes);
}

Elements buffer_in(const Value& value, Dtype dtype) {
  if (!is_buffer(value)) value.reject("a tensor, an array or bytes");
  const bool is_tensor = value.is(Value::Kind::Tensor);
  const Elements given = is_tensor ? elements_of(value.tensor)
                                   : Elements{Dtype::Uint8, {std::ssize(value.bytes)}, value.bytes};
  if (!fills(value, given.dtype, dtype)) {
    throw Inexpressible{
        text_of("C++ takes a buffer of ", name_of(dtype), ", not of ", name_of(given.dtype))};
  }
  if (is_tensor && !is_contiguous(value.tensor)) {
    throw Inexpressible{"C++ takes a buffer, and this one is not contiguous"};
  }
  return given;
}

Lent lend(const Value& value, Dtype dtype) {
  const Elements given = buffer_in(value, dtype);
  const size_t bytes = given.bytes.size(), guard = guard_size(bytes);
  const bool is_tensor = value.is(Value::Kind::Tensor);
  // A tensor that is passed twice is one buffer.
  for (const Step::Loan& loan : step.loans) {
    if (is_tensor && identity_of(loan.given) == identity_of(value.tensor)) {
      return {address_of(loan.memory) + loan.start, bytes};
    }
  }
  static std::once_flag once;
  std::call_once(once, watch_for_the_end);
  const auto address = is_tensor ? reinterpret_cast<uintptr_t>(address_of(value.tensor)) : 0;
  const size_t start = guard + address % kAlignment;
  std::string padded(start + bytes + guard, guard_byte(step.loans.size()));
  given.bytes.copy(padded.data() + start, bytes);
  const Tensor memory = tensor_of({Dtype::Uint8, {std::ssize(padded)}, padded},
                                  step.lends_device_memory ? value.tensor : Tensor());
  step.loans.push_back({value.tensor, memory, start, bytes, step.argument});
  return {address_of(memory) + start, bytes};
}

void* lend_pointer(const Value& value, Dtype dtype) {
  step.took_pointers = true;
  return lend(value, dtype).start;
}

void end_loans(Value& observation) {
  if (step.loans.empty()) return;
  Value overruns = Value::list();
  size_t number = 0;
  for (const Step::Loan& loan : std::exchange(step.loans, {})) {
    const char guard = guard_byte(number++);
    const Elements all = elements_of(loan.memory);
    const auto before = all.bytes.substr(0, loan.start);
    const auto after = all.bytes.substr(loan.start + loan.bytes);
    const size_t early = before.size() - std::min(before.find_first_not_of(guard), before.size());
    const size_t late = after.find_last_not_of(guard) + 1;
    if (early || late) overruns.append(to_value(std::tuple(loan.argument, early, late)));
    if (!is_defined(loan.given)) continue;
    Elements now = elements_of(loan.given);
    now.bytes = all.bytes.substr(loan.start, loan.bytes);
    note_assignment(loan.given, tensor_of(now, loan.given));
  }
  observation.insert("overruns", std::move(overruns));
  observation.insert("took_pointers", Value::of_bool(step.took_pointers));
}

void note_elements(const Tensor& given, Dtype dtype, size_t count, std::string_view bytes) {
  Elements now = elements_of(given);
  if (now.bytes.size() != bytes.size()) now = {dtype, {static_cast<int64_t>(count)}, {}};
  now.bytes = bytes;
  note_assignment(given, tensor_of(now, given));
}

Elements array_in(const Value& value, Dtype dtype) {
  if (!value.is(Value::Kind::Tensor)) value.reject("a tensor or an array");
  const Elements given = elements_of(value.tensor);
  if (given.dtype != dtype) {
    throw Inexpressible{text_of("C++ takes ", name_of(dtype), ", not ", name_of(given.dtype))};
  }
  if (!is_defined(step.first_array)) step.first_array = value.tensor;
  return given;
}

Value array_of(const Elements& elements, size_t count) {
  int64_t product = 1;
  for (const int64_t size : elements.sizes) product *= size;
  if (std::cmp_not_equal(product, count)) {
    throw Fault{text_of("a parity::Array has ", count, " values, and sizes for ", product)};
  }
  return Value::of_tensor(tensor_of(elements, step.first_array));
}

void note_array(const Tensor& given, Elements now) {
  const auto squeezed = [](std::vector<int64_t> sizes) { return std::erase(sizes, 1), sizes; };
  const std::vector<int64_t> sizes = elements_of(given).sizes;
  if (squeezed(sizes) == squeezed(now.sizes)) now.sizes = sizes;
  note_assignment(given, tensor_of(now, given));
}

void after_call(std::function<void()> action) { step.after_call.push_back(std::move(action)); }

Value block_of(Dtype dtype, size_t count, std::string_view bytes) {
  Value block = Value::of_tensor(tensor_of({dtype, {static_cast<int64_t>(count)}, bytes}));
  block.is_block = true;
  return block;
}

}  // namespace parity
