// Reads JSON into a Value. A replay may depend on nothing but the standard library.
#pragma once

#include <parity/value.h>

#include <cerrno>
#include <cstdlib>
#include <iomanip>

namespace parity::replay {

class Json {
 public:
  static Value parse(std::string_view text) { return Json(text).value(); }

 private:
  explicit Json(std::string_view text) : rest_(text) {}

  char next() {
    if (rest_.empty()) throw Fault{"its header is cut short"};
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  bool skips(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!skips(word)) throw Fault{"its header is not JSON"};
  }

  Value value() {
    if (skips("{")) return items(Value::map(), "}");
    if (skips("[")) return items(Value::list(), "]");
    if (skips("\"")) return string();
    if (skips("null")) return Value();
    if (skips("true")) return Value::of_bool(true);
    if (skips("false")) return Value::of_bool(false);
    return number();
  }

  Value items(Value result, std::string_view end) {
    if (skips(end)) return result;
    do {
      result.append(value());
      if (result.is(Value::Kind::Map)) expect(":"), result.append(value());
    } while (skips(","));
    expect(end);
    return result;
  }

  // Both writers escape only quotes, backslashes and control characters.
  Value string() {
    constexpr std::string_view kLetters = "bfnrt", kMeanings = "\b\f\n\r\t";
    std::string text;
    for (char letter; (letter = next()) != '"'; text += letter) {
      if (letter != '\\') continue;
      if ((letter = next()) == 'u') {
        const std::string digits{next(), next(), next(), next()};
        letter = static_cast<char>(std::strtol(digits.c_str(), nullptr, 16));
      } else if (const size_t found = kLetters.find(letter); found != kLetters.npos) {
        letter = kMeanings[found];
      }
    }
    return Value::of_string(std::move(text));
  }

  Value number() {
    const std::string text(rest_.substr(0, rest_.find_first_not_of("+-.0123456789eE")));
    if (text.empty()) throw Fault{"its header is not JSON"};
    rest_.remove_prefix(text.size());
    if (text.find_first_of(".eE") != text.npos) {
      return Value::of_float(std::strtod(text.c_str(), nullptr));
    }
    errno = 0;
    const Value whole = text[0] == '-' ? Value::of_int(std::strtoll(text.c_str(), nullptr, 10))
                                       : Value::of_int(std::strtoull(text.c_str(), nullptr, 10));
    if (errno != ERANGE) return whole;
    // Python's integers have no bound. Beyond 64 bits, only a double could equal one.
    const double nearest = std::strtod(text.c_str(), nullptr);
    const bool is_exact = text_of(std::fixed, std::setprecision(0), nearest) == text;
    return is_exact ? Value::of_float(nearest) : Value::of_string(text);
  }

  std::string_view rest_;
};

}  // namespace parity::replay
