// A value on its way between Python and C++.
#pragma once

#include <parity/tensor.h>

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace parity {

// Neither of these is a std::exception, so that the code under test cannot
// swallow them and they are never mistaken for its own refusal.

// The harness cannot do what it was asked.
struct Fault {
  std::string message;
};

// The C++ type has no way to hold the value that Python was given.
struct Inexpressible {
  std::string message;
};

struct Value {
  enum class Kind { None, Bool, Int, Float, String, Bytes, Tensor, TensorIndex, List, Map };

  Kind kind = Kind::None;
  __int128 integer = 0;  // wide enough for both int64_t and uint64_t
  double real = 0;
  bool is_single = false;  // the real was a float, and is only that precise
  bool is_struct = false;  // the Map holds fields, whose order means something
  bool is_block = false;   // the Tensor was a long sequence of numbers
  std::string text;        // of a List: the field names of a named tuple, with commas between
  std::string_view bytes;  // points into the request
  Tensor tensor;
  std::vector<Value> items;  // a Map alternates keys and values

  // Defined once in the runtime, which keeps them out of every generated file.
  Value();
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  static Value of_bool(bool flag);
  static Value of_int(__int128 number);
  static Value of_float(double number);
  static Value of_string(std::string text);
  static Value of_tensor(const Tensor& tensor);  // an undefined tensor is None
  static Value list();
  static Value map();

  bool is(Kind wanted) const { return kind == wanted; }
  void append(Value item);
  void insert(std::string key, Value item);
  const Value* find(std::string_view key) const;
  const Value& at(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }
  Value fields() const;  // a mapping or a named tuple, as a Map with strings for keys

  // Throws Inexpressible, naming this value and what C++ takes instead.
  [[noreturn]] void reject(std::string_view wanted) const;
  const Value& require(Kind kind, std::string_view wanted) const;
  const Value& require_list(size_t length) const;

  bool to_bool() const;
  __int128 to_int(__int128 lowest, __int128 highest) const;
  double to_float() const;
  Tensor to_tensor() const;
};

std::vector<std::string> identifiers_in(std::string_view text);

std::string text_of(const auto&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace parity
