#include <parity/value.h>

#include <cmath>

namespace parity {
namespace {

std::string integer_text(__int128 number) {
  return number < 0 ? std::to_string(static_cast<int64_t>(number))
                    : std::to_string(static_cast<uint64_t>(number));
}

std::string describe(const Value& value) {
  switch (value.kind) {
    case Value::Kind::None:
      return "None";
    case Value::Kind::Bool:
      return value.integer ? "True" : "False";
    case Value::Kind::Int:
      return integer_text(value.integer);
    case Value::Kind::Float:
      return text_of(value.real);
    case Value::Kind::String:
      return "'" + value.text + "'";
    case Value::Kind::List:
      return text_of("a sequence of ", value.items.size());
    case Value::Kind::Map:
      return "a mapping";
    case Value::Kind::Bytes:
      return "bytes";
    default:
      return "a tensor";
  }
}

Value of_kind(Value::Kind kind) {
  Value value;
  value.kind = kind;
  return value;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value Value::of_bool(bool flag) {
  Value value = of_kind(Kind::Bool);
  value.integer = flag;
  return value;
}

Value Value::of_int(__int128 number) {
  Value value = of_kind(Kind::Int);
  value.integer = number;
  return value;
}

Value Value::of_float(double number) {
  Value value = of_kind(Kind::Float);
  value.real = number;
  return value;
}

Value Value::of_string(std::string text) {
  Value value = of_kind(Kind::String);
  value.text = std::move(text);
  return value;
}

Value Value::of_tensor(const Tensor& tensor) {
  Value value = of_kind(is_defined(tensor) ? Kind::Tensor : Kind::None);
  value.tensor = tensor;
  return value;
}

Value Value::list() { return of_kind(Kind::List); }

Value Value::map() { return of_kind(Kind::Map); }

void Value::append(Value item) { items.push_back(std::move(item)); }

void Value::insert(std::string key, Value item) {
  append(of_string(std::move(key)));
  append(std::move(item));
}

const Value* Value::find(std::string_view key) const {
  for (size_t index = 0; is(Kind::Map) && index < items.size(); index += 2) {
    if (items[index].text == key) return &items[index + 1];
  }
  return nullptr;
}

const Value& Value::at(std::string_view key) const {
  if (const Value* found = find(key)) return *found;
  throw Fault{"no value named '" + std::string(key) + "' was sent"};
}

Value Value::fields() const {
  if (is(Kind::Map)) {
    for (size_t index = 0; index < items.size(); index += 2) {
      items[index].require(Kind::String, "the name of a field");
    }
    return *this;
  }
  if (!is(Kind::List) || text.empty()) reject("a dataclass, named tuple or dict");
  Value named = map();
  for (std::string& name : identifiers_in(text)) {
    named.insert(std::move(name), items.at(named.items.size() / 2));
  }
  return named;
}

std::vector<std::string> identifiers_in(std::string_view text) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) || letter == '_' || letter >= 0x80) {
      words.back() += static_cast<char>(letter);
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

void Value::reject(std::string_view wanted) const {
  throw Inexpressible{"C++ takes " + std::string(wanted) + ", not " + describe(*this)};
}

const Value& Value::require(Kind wanted_kind, std::string_view wanted) const {
  if (!is(wanted_kind)) reject(wanted);
  return *this;
}

const Value& Value::require_list(size_t length) const {
  if (!is(Kind::List) || items.size() != length) reject(text_of("a sequence of ", length));
  return *this;
}

bool Value::to_bool() const {
  if (!is(Kind::Bool) && !(is(Kind::Int) && (integer == 0 || integer == 1))) reject("a bool");
  return integer;
}

__int128 Value::to_int(__int128 lowest, __int128 highest) const {
  const bool whole_float = is(Kind::Float) && std::abs(real) < 0x1p53 && real == std::floor(real);
  if (!is(Kind::Int) && !is(Kind::Bool) && !whole_float) reject("an integer");
  const __int128 number = whole_float ? static_cast<int64_t>(real) : integer;
  if (number < lowest || number > highest) {
    reject("an integer from " + integer_text(lowest) + " to " + integer_text(highest));
  }
  return number;
}

double Value::to_float() const {
  if (is(Kind::Int) || is(Kind::Bool)) return static_cast<double>(integer);
  return require(Kind::Float, "a number").real;
}

Tensor Value::to_tensor() const {
  return is(Kind::None) ? Tensor() : require(Kind::Tensor, "a tensor").tensor;
}

}  // namespace parity
