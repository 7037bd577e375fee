// Tests of the runtime alone. The argument names the test to run; CMakeLists.txt lists them.
#include <ATen/ops/arange.h>
#include <parity/call.h>
#include <parity/wire.h>

#include <cstring>
#include <iostream>
#include <map>

#include "../emulator/narrow.cpp"
#include "../src/devices.h"

extern "C" {
extern const char* const parity_entry_symbols[] = {nullptr};
extern const parity::EntryFunction parity_entry_functions[] = {nullptr};

// In place of the CUDA runtime.
int last_cuda_error = 0;
int cudaGetLastError() { return std::exchange(last_cuda_error, 0); }
const char* cudaGetErrorString(int) { return "invalid argument"; }
}

namespace {

using namespace parity;
using namespace std::string_view_literals;

int failures = 0;

void expect(bool holds, const char* text, int line) {
  if (holds) return;
  std::cerr << "line " << line << ": expected " << text << "\n";
  ++failures;
}

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)

template <class Problem, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Problem& problem) {
    return problem.message;
  }
  return "nothing was thrown";
}

template <class T>
std::string rejection(const Value& value) {
  return message_of<Inexpressible>([&] { from_value<T>(value); });
}

void integers() {
  EXPECT(from_value<int8_t>(Value::of_int(-128)) == -128);
  EXPECT(from_value<uint64_t>(to_value(UINT64_MAX)) == UINT64_MAX);
  EXPECT(from_value<int64_t>(Value::of_float(2.0)) == 2);
  EXPECT(rejection<int8_t>(Value::of_int(128)) == "C++ takes an integer from -128 to 127, not 128");
  EXPECT(rejection<int64_t>(Value::of_float(2.5)) == "C++ takes an integer, not 2.5");
  EXPECT(rejection<bool>(Value::of_int(2)) == "C++ takes a bool, not 2");
}

void containers() {
  using Nest = std::vector<std::tuple<std::optional<double>, std::string>>;
  const Nest nest{{1.5, "a"}, {std::nullopt, ""}};
  EXPECT(from_value<Nest>(to_value(nest)) == nest);
  EXPECT(from_value<at::IntArrayRef>(to_value(std::vector{4, 5})).vec() == std::vector<int64_t>{4, 5});
  EXPECT(rejection<std::pair<int, int>>(to_value(std::vector{1})) ==
         "C++ takes a sequence of 2, not a sequence of 1");
  EXPECT(message_of<Fault>([] { to_value(std::cout.getloc()); }) ==
         "torch-parity cannot convert the C++ type std::locale. If it is a class, list its "
         "fields with PARITY_FIELDS in `cpp_source`, or say what it stands for with parity::Crossing.");
}

void variants() {
  using Number = std::variant<double, int64_t>;
  EXPECT(from_value<Number>(Value::of_int(3)).index() == 1);
  EXPECT(from_value<Number>(Value::of_float(3.0)).index() == 0);
  EXPECT(rejection<Number>(Value::of_string("x")).ends_with("not 'x'"));
}

void decoding() {
  const Value value = decode("\x81\xa1k\x94\xff\xd1\xfe\x00\xc3\xc0"sv);
  const auto& items = value.at("k").items;
  EXPECT(items[0].integer == -1 && items[1].integer == -512);
  EXPECT(items[2].to_bool() && items[3].is(Value::Kind::None));
  EXPECT(message_of<Fault>([] { decode("\x92\x01"sv); }) == "the request is cut short");

  std::string message;
  encode(to_value(std::tuple{INT64_MIN, 0.1, std::string("é")}), message);
  EXPECT(from_value<std::tuple<int64_t, double, std::string>>(decode(message)) ==
         std::tuple{INT64_MIN, 0.1, std::string("é")});
}

void snapshots() {
  std::string message;
  encode(to_value(at::arange(4, at::kLong).view({2, 2}).t()), message);
  // After the extension's six bytes: int64, dense, on the CPU, rank 2, 2 by 2, row by row.
  const int64_t expected[] = {4, 0, 1, 2, 2, 2, 0, 2, 1, 3};
  EXPECT(message.size() == 6 + sizeof expected);
  EXPECT(std::memcmp(message.data() + 6, expected, sizeof expected) == 0);
}

void options() {
  Subject subject;
  Value values = Value::map();
  values.insert("given", Value::of_int(3));
  const Call call(subject, "", values);
  double given = 0.5, left_out = 0.5;
  call.set("given", given);
  call.set("left_out", left_out);
  EXPECT(given == 3 && left_out == 0.5);
  EXPECT(message_of<Inexpressible>([&] { call.tensor("given"); }) == "given: C++ takes a tensor, not 3");
  EXPECT(message_of<Fault>([] { find_entry("x"); }) == "the extension has no entry x");
}

void launches() {
  const auto failure = []() -> std::string {
    try {
      throw_if_a_launch_failed();
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  };
  run_on(at::kCUDA);
  EXPECT(failure().empty());
  last_cuda_error = 1;
  EXPECT(failure() == "a kernel of this call failed: invalid argument");
  EXPECT(failure().empty());
}

// Each value of 16 bits, and the floats at and around the halfway point to its neighbour.
template <class Narrow>
void convert_as_torch(int exponent_bits) {
  for (int bits = 0; bits < 0xffff; ++bits) {
    const float value = Narrow(bits, Narrow::from_bits()), next = Narrow(bits + 1, Narrow::from_bits());
    const float widened = emulator::widened(bits, exponent_bits), halfway = value / 2 + next / 2;
    EXPECT(widened == value || (std::isnan(widened) && std::isnan(value)));
    for (const float given : {value, 3 * value, halfway, std::nextafter(halfway, value), std::nextafter(halfway, next)}) {
      EXPECT(std::isnan(given) || emulator::narrowed(given, exponent_bits) == Narrow(given).x);
    }
  }
}

void narrow() {
  convert_as_torch<c10::Half>(5);
  convert_as_torch<c10::BFloat16>(8);
}

}  // namespace

int main(int, char** arguments) {
  const std::map<std::string, void (*)()> tests{
      {"integers", integers}, {"containers", containers}, {"variants", variants},
      {"decoding", decoding}, {"snapshots", snapshots},   {"options", options},
      {"launches", launches}, {"narrow", narrow}};
  tests.at(arguments[1])();
  return failures != 0;
}
