// Conversions between Value and the C++ types that a signature asks for.
#pragma once

#include <parity/buffer.h>

#include <concepts>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <typeinfo>
#include <variant>

namespace parity {

[[noreturn]] void no_converter(const std::type_info& type);
[[noreturn]] void blame(std::string_view name, const Inexpressible& problem);

// compound.h defines it for the types that have no specialisation here.
template <class T>
struct Converter;

template <class T>
T from_value(const Value& value) {
  return Converter<T>::from(value);
}

// A refusal names the argument or field that held the value.
template <class T>
T from_part(const Value& value, std::string_view name) {
  try {
    return from_value<T>(value);
  } catch (const Inexpressible& problem) {
    blame(name, problem);
  }
}

template <class T>
Value to_value(const T& object) {
  return Converter<T>::to(object);
}

template <>
struct Converter<bool> {
  static constexpr auto kind = Value::Kind::Bool;
  static bool from(const Value& value) { return value.to_bool(); }
  static Value to(bool flag) { return Value::of_bool(flag); }
};

template <std::integral T>
struct Converter<T> {
  static constexpr auto kind = Value::Kind::Int;
  static T from(const Value& value) {
    return static_cast<T>(
        value.to_int(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  }
  static Value to(T number) { return Value::of_int(number); }
};

template <std::floating_point T>
struct Converter<T> {
  static constexpr auto kind = Value::Kind::Float;
  static T from(const Value& value) { return static_cast<T>(value.to_float()); }
  static Value to(T number) {
    Value value = Value::of_float(number);
    value.is_single = std::same_as<T, float>;
    return value;
  }
};

template <>
struct Converter<std::string> {
  static std::string from(const Value& value) {
    if (value.is(Value::Kind::Bytes)) return std::string(value.bytes);
    return value.require(Value::Kind::String, "a string").text;
  }
  static Value to(const std::string& text) { return Value::of_string(text); }
};

template <class T>
struct Converter<std::optional<T>> {
  static constexpr bool is_writable = requires { requires Converter<T>::is_writable; };
  static std::optional<T> from(const Value& value) {
    if (value.is(Value::Kind::None)) return std::nullopt;
    return from_value<T>(value);
  }
  static Value to(const std::optional<T>& object) { return object ? to_value(*object) : Value(); }
};

template <class Sequence>
Sequence sequence_from(const Value& value) {
  Sequence objects;
  for (const Value& item : value.require(Value::Kind::List, "a sequence").items) {
    objects.insert(objects.end(), from_value<typename Sequence::value_type>(item));
  }
  return objects;
}

template <class Sequence>
Value sequence_to(const Sequence& objects) {
  Value list = Value::list();
  for (const typename Sequence::value_type& object : objects) list.append(to_value(object));
  return list;
}

template <class T>
struct Converter<std::vector<T>> {
  static std::vector<T> from(const Value& value) {
    if constexpr (PackedElement<T>) {
      if (is_buffer(value)) {
        const Elements given = buffer_in(value, dtype_of<T>());
        std::vector<T> items(given.bytes.size() / sizeof(T));
        given.bytes.copy(reinterpret_cast<char*>(items.data()), given.bytes.size());
        return items;
      }
    }
    return sequence_from<std::vector<T>>(value);
  }
  static Value to(const std::vector<T>& items) {
    if constexpr (PackedElement<T>) {
      // A plain char is a signed number in a short sequence, so it has to be in a long one.
      if (items.size() >= kShortestBlock && !std::same_as<T, char>) {
        return block_of(dtype_of<T>(), items.size(), bytes_of(items));
      }
    }
    return sequence_to(items);
  }
};

// Keeps what a borrowed argument points to alive until the current step ends.
void hold_for_step(std::shared_ptr<void> storage);

template <class T>
std::vector<T>& held_vector(const Value& value) {
  auto storage = std::make_shared<std::vector<T>>(from_value<std::vector<T>>(value));
  hold_for_step(storage);
  return *storage;
}

template <class T>
  requires(Element<std::remove_const_t<T>> || std::is_void_v<T>) && (!std::same_as<T, const char>)
struct Converter<T*> {
  static constexpr bool is_writable = !std::is_const_v<T>;
  static T* from(const Value& value) {
    if (value.is(Value::Kind::None)) return nullptr;
    return static_cast<T*>(lend_pointer(value, dtype_of<std::remove_const_t<T>>()));
  }
  static Value to(T*) {
    throw Fault{"C++ returns a pointer, whose length is not known. Wrap the call in a lambda that "
                "returns a std::span, or nothing."};
  }
};

template <class T>
struct Converter<std::span<T>> {
  using Item = std::remove_const_t<T>;
  static constexpr bool is_writable = !std::is_const_v<T>;
  static std::span<T> from(const Value& value) {
    if constexpr (std::is_const_v<T> && !std::same_as<Item, bool>) {
      if (!is_buffer(value)) return held_vector<Item>(value);
    }
    if constexpr (Element<Item>) {
      const Lent lent = lend(value, dtype_of<Item>());
      return {static_cast<T*>(lent.start), lent.bytes / sizeof(T)};
    }
    no_converter(typeid(std::span<T>));
  }
  static Value to(std::span<T> items) {
    return to_value(std::vector<Item>(items.begin(), items.end()));
  }
};

template <class Text>
  requires std::same_as<Text, std::string_view> || std::same_as<Text, const char*>
struct Converter<Text> {
  static Text from(const Value& value) {
    if constexpr (std::is_pointer_v<Text>) {
      if (value.is(Value::Kind::Tensor)) return static_cast<Text>(lend_pointer(value, Dtype::Uint8));
    }
    auto storage = std::make_shared<std::string>(from_value<std::string>(value));
    hold_for_step(storage);
    if constexpr (std::is_pointer_v<Text>) {
      return storage->c_str();
    } else {
      return *storage;
    }
  }
  static Value to(Text text) { return Value::of_string(std::string(text)); }
};

template <>
struct Converter<std::monostate> {
  static constexpr auto kind = Value::Kind::None;
  static std::monostate from(const Value& value) {
    return value.require(kind, "None"), std::monostate();
  }
  static Value to(std::monostate) { return Value(); }
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <TupleLike T>
struct Converter<T> {
  static T from(const Value& value) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      [[maybe_unused]] const auto& items = value.require_list(sizeof...(I)).items;
      return T{from_value<std::tuple_element_t<I, T>>(items[I])...};
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
  static Value to(const T& object) {
    Value list = Value::list();
    std::apply([&](const auto&... items) { (list.append(to_value(items)), ...); }, object);
    return list;
  }
};

template <class... T>
struct Converter<std::variant<T...>> {
  using Variant = std::variant<T...>;

  static Variant from(const Value& value) {
    return first_that_fits<T...>(value, (has_kind_of<T>(value) || ...));
  }
  static Value to(const Variant& object) {
    return std::visit([](const auto& held) { return to_value(held); }, object);
  }

 private:
  template <class Alternative>
  static bool has_kind_of(const Value& value) {
    if constexpr (requires { Converter<Alternative>::kind; }) {
      return value.is(Converter<Alternative>::kind);
    }
    return false;
  }

  // With `same_kind`, a Python int passes over a double to reach an integer alternative.
  template <class First, class... Rest>
  static Variant first_that_fits(const Value& value, bool same_kind) {
    try {
      if (!same_kind || has_kind_of<First>(value)) {
        return Variant(std::in_place_type<First>, from_value<First>(value));
      }
    } catch (const Inexpressible&) {
    }
    if constexpr (sizeof...(Rest) == 0) {
      value.reject("one of a fixed set of alternatives");
    } else {
      return first_that_fits<Rest...>(value, same_kind);
    }
  }
};

}  // namespace parity

#ifndef PARITY_NO_TORCH
#include <parity/torch_convert.h>
#endif
