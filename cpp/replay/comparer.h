// Compares what C++ gives with what Python gave, within the budgets of the recording.
#pragma once

#include <algorithm>
#include <iomanip>

#include "budget.h"
#include "case_file.h"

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

// As in parity/core/model/devices.py.
inline bool mixes_devices(std::string_view error) {
  const auto has = [&](const char* words) { return error.find(words) != error.npos; };
  return has("on the same device") || has("Expected a generator on") || has("' device type for generator");
}

class Comparer {
 public:
  explicit Comparer(CaseFile& file) : file_(file) {}

  std::vector<std::string> differences;

  // `seen` is C++'s observation of a recorded step.
  void check_step(const Value& step, const Value& seen) {
    check_refusal(step, seen, "error");
    if (const Value* overruns = seen.find("overruns")) {
      for (const Value& overrun : overruns->items) add(overrun.items.at(0).text, "C++ writes outside this buffer");
    }
    if (step.has("error") || seen.has("error")) return;
    check_refusal(step, seen, "backward_error");
    for (const Value& expectation : step.at("expect").items) {
      // A wrong output makes every gradient wrong.
      if (!expectation.has("is_gradient") || differences.empty()) check(expectation, seen);
    }
  }

 private:
  void check_refusal(const Value& step, const Value& seen, std::string_view key) {
    const Value *python = step.find(key), *cpp = seen.find(key);
    const auto first_line = [](const Value* error) { return error->text.substr(0, error->text.find('\n')); };
    if (!python != !cpp) {
      add("refusal", "only ", python ? "Python" : "C++", " raises: ", first_line(python ? python : cpp));
    } else if (cpp && key == "error" && file_.description().at("settings").has("folder")) {
      // A port that raises for the wrong reason shares no refusal. Only a port has a folder.
      if (mixes_devices(cpp->text)) add("refusal", "C++ raises: ", first_line(cpp));
      if (mixes_devices(python->text)) add("refusal", "Python raises: ", first_line(python));
    }
  }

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
      const long double budgets = budgets_of_a_number(expected, python.real, cpp.real);
      if (budgets <= 1) return;
      size = text_of(" (", std::setprecision(3), budgets, " budgets)");
    }
    add(name, "Python ", shown(python), ", C++ ", shown(cpp), size);
  }

  long double budgets_of_a_number(const Value& expected, double python, double cpp) {
    const long double error = error_between(python, cpp), budget = file_.plain(expected.at("budget")).real;
    // An older file has infinity in the place of an unstable number's budget.
    const bool is_unmeasured = std::isinf(budget);
    if (std::isinf(error)) return is_unmeasured || expected.has("is_unstable") ? 0 : INFINITY;
    return error / (is_unmeasured ? std::abs(python) : budget);
  }

  // A buffer that stands for a number, or for a list of them.
  static Value unpacked(const Value& expected, const Value& buffer) {
    const Elements elements = elements_of(buffer.tensor);
    const Numbers numbers(elements);
    Value list = Value::list();
    for (size_t at = 0; at < numbers.size(); ++at) {
      const long double number = numbers[at].real();
      list.append(is_floating(elements.dtype) ? Value::of_float(number) : Value::of_int(number));
    }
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
    const bool is_list = expected.has("is_list");
    if (cpp.is(Value::Kind::Tensor)) {
      const Elements elements = elements_of(cpp.tensor);
      // A buffer has no shape of its own, and a long sequence of numbers no dtype either.
      const Numbers theirs(elements, cpp.is_block && is_floating(elements.dtype) ? python.dtype : Dtype::Any);
      const bool is_shapeless = cpp.is_block || (is_buffer_ && (is_list || elements.dtype == python.dtype));
      if (is_list && is_buffer_ && !is_floating(elements.dtype)) return compare(name, expected, unpacked(Value::list(), cpp));
      if (is_shapeless ? theirs.size() == ours.size() : !is_list && form_of(elements) == form_of(python)) {
        return compare_numbers(name, expected, ours, theirs);
      }
    } else if (cpp.is(Value::Kind::List) && (is_list || is_buffer_) && cpp.items.size() == ours.size() &&
               std::ranges::all_of(cpp.items, is_number)) {
      for (size_t at = 0; at < ours.size(); ++at) {
        // Rounding excuses no integer.
        if (!cpp.items[at].is(Value::Kind::Float) && ours[at] != number_in(cpp.items[at])) {
          return add(text_of(name, "[", at, "]"), "Python ", shown(ours[at]), ", C++ ", shown(cpp.items[at]));
        }
      }
      return compare_numbers(name, expected, ours, Numbers(cpp));
    }
    add(name, "Python ", is_list ? text_of("a list of ", ours.size()) : form_of(python), ", C++ ", shown(cpp));
  }

  Allowance allowance_of(const Value& expected) {
    Allowance allowance;
    if (!expected.has("noise")) return allowance;
    const auto count_in = [](const Value& number) { return static_cast<size_t>(number.integer); };
    allowance.noise.emplace(stored(expected, "noise", "noise_dtype"));
    if (expected.has("limits")) allowance.limits.emplace(stored(expected, "limits", "noise_dtype"));
    allowance.worst = number_in(expected.at("worst"));
    if (const Value* moved = expected.find("moved")) allowance.moved = count_in(*moved);
    if (const Value* flags = expected.find("moves")) allowance.moves = {file_.bytes_of(*flags)};
    if (const Value* flags = expected.find("unstable")) allowance.unstable = {file_.bytes_of(*flags)};
    if (const Value* part = expected.find("part")) allowance.part = count_in(*part);
    if (const Value* pooling = expected.find("pooling")) {
      const Value* most = pooling->find("most");
      allowance.pooling = {count_in(pooling->at("width")), pooling->at("reach").to_float(),
                           pooling->at("floor").to_float(), most ? most->to_float() : INFINITY};
    }
    return allowance;
  }

  void compare_numbers(const std::string& name, const Value& expected, const Numbers& python,
                       const Numbers& cpp) {
    if (python.has_the_bytes_of(cpp)) return;
    const bool is_exact = !expected.has("noise");
    const auto [budgets, unequal, beyond, place] = usage_of(python, cpp, allowance_of(expected));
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
