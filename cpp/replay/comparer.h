// Compares what C++ gives with what Python gave, within the budgets of the recording.
#pragma once

#include <algorithm>
#include <iomanip>

#include "case_file.h"
#include "numbers.h"

namespace parity::replay {

inline std::string form_of(const Elements& elements) {
  std::string sizes;
  for (const int64_t size : elements.sizes) sizes += text_of(sizes.empty() ? "" : ", ", size);
  return text_of(elements.is_sparse ? "sparse " : "", format_of(elements.dtype).name, "[", sizes, "]");
}

inline std::string shown(Number number) {
  return number.imag() ? text_of(std::setprecision(9), number)
                       : text_of(std::setprecision(std::abs(number) < 1e9 ? 9 : 20), number.real());
}

inline std::string shown(const Value& value) {
  if (is_number(value)) return shown(Number(number_in(value)));
  if (value.is(Value::Kind::String)) return text_of(std::quoted(value.text.substr(0, 200)));
  if (value.is(Value::Kind::Tensor)) return form_of(elements_of(value.tensor));
  if (value.is(Value::Kind::List)) return text_of("a list of ", value.items.size());
  return value.is(Value::Kind::Map) ? text_of("a mapping of ", value.items.size() / 2) : "nothing";
}

inline bool are_equal(const Value& python, const Value& cpp) {
  if (is_number(python) && is_number(cpp)) return !error_between(number_in(python), number_in(cpp));
  if (python.kind != cpp.kind) return false;
  if (python.is(Value::Kind::String)) return python.text == cpp.text;
  return std::ranges::equal(python.items, cpp.items, are_equal);
}

// Null if it has no such item.
inline const Value* item_of(const Value& whole, const Value& key) {
  if (whole.is(Value::Kind::List) && key.is(Value::Kind::Int)) {
    return key.integer < std::ssize(whole.items) ? &whole.items[key.integer] : nullptr;
  }
  for (size_t at = 0; whole.is(Value::Kind::Map) && at < whole.items.size(); at += 2) {
    if (are_equal(key, whole.items[at])) return &whole.items[at + 1];
  }
  return nullptr;
}

class Comparer {
 public:
  explicit Comparer(CaseFile& file) : file_(file) {}

  std::vector<std::string> differences;

  void check(const Value& expectation, const Value& observation) {
    static const Value nothing;
    const Value* found = &observation;
    for (const Value& key : expectation.at("at").items) found = found ? item_of(*found, key) : found;
    const Value &expected = expectation.at("value"), &cpp = found ? *found : nothing;
    const std::string& name = expectation.at("name").text;
    is_buffer_ = expectation.has("is_buffer");
    allows_more_fields_ = expectation.at("at").items.at(0).text == "written";
    // No gradient and a gradient of zeros are the same derivative.
    const bool is_one_sided = expected.is(Value::Kind::None) != cpp.is(Value::Kind::None);
    if (expectation.has("is_gradient") && is_one_sided) {
      const bool is_pythons = cpp.is(Value::Kind::None);
      const Numbers gradient(is_pythons ? stored(expected) : elements_of(cpp.tensor));
      for (size_t index = 0; index < gradient.size(); ++index) {
        if (gradient[index] != Number()) return add(name, "only ", is_pythons ? "Python" : "C++", " has one");
      }
      return;
    }
    compare(name, expected, cpp);
  }

 private:
  void add(const std::string& name, const auto&... parts) {
    differences.push_back(text_of(name, ": ", parts...));
  }

  Elements stored(const Value& expected, const char* key = "tensor", const char* dtype = "dtype") {
    std::vector<int64_t> sizes;
    for (const Value& size : expected.at("sizes").items) sizes.push_back(size.integer);
    return {static_cast<Dtype>(expected.at(dtype).integer), sizes, file_.bytes_of(expected.at(key)),
            {}, expected.has("is_sparse")};
  }

  void compare(const std::string& name, const Value& expected, const Value& cpp) {
    const std::string kind = expected.is(Value::Kind::Map) ? expected.items.at(0).text : "";
    if (kind == "any") return;
    if (kind == "tensor") return compare_tensor(name, expected, cpp);
    if (kind == "map") return compare_map(name, expected.at("map").items, cpp);
    if (is_buffer_ && cpp.is(Value::Kind::Tensor)) return compare(name, expected, unpacked(expected, cpp));
    if (expected.is(Value::Kind::List)) return compare_list(name, expected, cpp);
    const Value python = file_.plain(kind == "number" ? expected.at("number") : expected);
    if (are_equal(python, cpp)) return;
    std::string size;
    if (kind == "number" && cpp.is(Value::Kind::Float)) {
      const auto budgets = error_between(python.real, cpp.real) / file_.plain(expected.at("budget")).real;
      if (budgets <= 1) return;
      size = text_of(" (", std::setprecision(3), budgets, " budgets)");
    }
    add(name, "Python ", shown(python), ", C++ ", shown(cpp), size);
  }

  // A buffer that stands for a number, or for a list of them.
  static Value unpacked(const Value& expected, const Value& buffer) {
    const Numbers numbers(elements_of(buffer.tensor));
    Value list = Value::list();
    for (size_t at = 0; at < numbers.size(); ++at) list.append(Value::of_float(numbers[at].real()));
    return numbers.size() == 1 && !expected.is(Value::Kind::List) ? list.items[0] : list;
  }

  void compare_list(const std::string& name, const Value& expected, const Value& cpp) {
    if (!cpp.is(Value::Kind::List) || cpp.items.size() != expected.items.size()) {
      return add(name, "Python ", shown(expected), ", C++ ", shown(cpp));
    }
    for (size_t at = 0; at < cpp.items.size(); ++at) {
      compare(text_of(name, "[", at, "]"), expected.items[at], cpp.items[at]);
    }
  }

  void compare_map(const std::string& name, const std::vector<Value>& expected, const Value& cpp) {
    if (!cpp.is(Value::Kind::Map)) return add(name, "Python a mapping, C++ ", shown(cpp));
    Value keys = Value::map();
    for (size_t at = 0; at < expected.size(); at += 2) {
      const Value key = file_.plain(expected[at]);
      const std::string inner = text_of(name, "[", shown(key), "]");
      if (const Value* item = item_of(cpp, key)) {
        compare(inner, expected[at + 1], *item);
      } else if (!(expected[at + 1].is(Value::Kind::Map) && expected[at + 1].has("any"))) {
        add(inner, "only in Python");
      }
      keys.append(key), keys.append(Value());
    }
    for (size_t at = 0; at < cpp.items.size() && !(cpp.is_struct && allows_more_fields_); at += 2) {
      if (!item_of(keys, cpp.items[at])) add(text_of(name, "[", shown(cpp.items[at]), "]"), "only in C++");
    }
  }

  void compare_tensor(const std::string& name, const Value& expected, const Value& cpp) {
    const Elements python = stored(expected);
    const Numbers ours(python);
    const bool is_list = cpp.is(Value::Kind::List) && std::ranges::all_of(cpp.items, is_number);
    const bool is_shapeless = is_buffer_ || cpp.is_block || expected.has("is_list");
    if (cpp.is(Value::Kind::Tensor)) {
      const Elements elements = elements_of(cpp.tensor);
      const Numbers theirs(elements);
      if (is_shapeless ? theirs.size() == ours.size() : form_of(elements) == form_of(python)) {
        return compare_numbers(name, expected, ours, theirs);
      }
    } else if (is_list && is_shapeless && cpp.items.size() == ours.size()) {
      return compare_numbers(name, expected, ours, Numbers(cpp));
    }
    add(name, "Python ", form_of(python), ", C++ ", shown(cpp));
  }

  // The rule of parity/judge/budget.py: a limit on the worst error, and one on their spread.
  void compare_numbers(const std::string& name, const Value& expected, const Numbers& python,
                       const Numbers& cpp) {
    if (python.has_the_bytes_of(cpp)) return;
    const bool is_exact = !expected.has("noise");
    const Numbers noise = is_exact ? Numbers(Value::list()) : Numbers(stored(expected, "noise", "noise_dtype"));
    const long double limit = is_exact ? 1 : number_in(expected.at("worst"));
    long double squares = 0, worst = 0, largest = -1;
    size_t unequal = 0, beyond = 0, place = 0;
    for (size_t index = 0; index < python.size(); ++index) {
      const long double error = error_between(python[index], cpp[index]);
      if (!error || (!is_exact && std::isinf(noise[index].real()))) continue;
      const long double units = is_exact ? INFINITY : error / noise[index].real();
      ++unequal, beyond += units > limit, squares += units * units;
      if (std::pair(units, error) > std::pair(worst, largest)) worst = units, largest = error, place = index;
    }
    long double budgets = worst / limit;
    if (unequal && expected.has("moved")) {
      const long double count = std::max<long double>(unequal, number_in(expected.at("moved")));
      budgets = std::max(budgets, std::sqrt(squares / count) / (2 + 2.5L / std::sqrt(count)));
    }
    if (budgets <= 1) return;
    std::string indices;
    const auto& sizes = expected.at("sizes").items;
    for (size_t dim = sizes.size(), rest = place; dim--; rest /= static_cast<size_t>(sizes[dim].integer)) {
      indices = text_of(rest % static_cast<size_t>(sizes[dim].integer), indices.empty() ? "" : ", ", indices);
    }
    add(name, beyond ? beyond : unequal, " of ", python.size(), " values differ; worst at [", indices,
        "]: Python ", shown(python[place]), ", C++ ", shown(cpp[place]),
        is_exact ? "" : text_of(" (", std::setprecision(3), budgets, " budgets)"));
  }

  CaseFile& file_;
  bool is_buffer_ = false, allows_more_fields_ = false;
};

}  // namespace parity::replay
