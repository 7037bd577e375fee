// Conversions for the types that are known by their form: enums, maps, sequences and structs.
#pragma once

#include <parity/crossing.h>
#include <parity/eigen.h>
#include <parity/fields.h>

namespace parity {

template <class T>
concept HasFields = requires { Fields<T>::names(); };

template <class T>
concept MapLike = requires(T& map) {
  typename T::mapped_type;
  map.begin()->first;
};

template <class T>
concept SequenceLike = requires(T& items) {
  typename T::value_type;
  items.begin() != items.end();
};

template <class T>
concept Owner = requires(T& pointer) {
  typename T::element_type;
  *pointer.get();
};

// Throws Inexpressible unless each key of `given` is one of `names`.
void require_fields(const Value& given, const std::vector<std::string>& names);

template <class T>
T struct_from(const Value& value) {
  const Value given = value.fields();
  const std::vector<std::string> names = Fields<T>::names();
  require_fields(given, names);
  T object{};
  auto name = names.begin();
  const auto assign = [&]<class Field>(Field& field) {
    if (given.has(*name)) field = from_part<Field>(given.at(*name), *name);
    ++name;
  };
  std::apply([&](auto&... fields) { (assign(fields), ...); }, Fields<T>::tie(object));
  return object;
}

template <class T>
Value struct_to(const T& object) {
  const std::vector<std::string> names = Fields<T>::names();
  auto name = names.begin();
  Value map = Value::map();
  map.is_struct = true;
  std::apply([&](const auto&... fields) { (map.insert(*name++, to_value(fields)), ...); },
             Fields<T>::tie(object));
  return map;
}

template <class T>
T map_from(const Value& value) {
  const auto& items = value.require(Value::Kind::Map, "a mapping").items;
  T map;
  for (size_t index = 0; index < items.size(); index += 2) {
    map.emplace(from_value<typename T::key_type>(items[index]),
                from_value<typename T::mapped_type>(items[index + 1]));
  }
  return map;
}

template <class T>
Value map_to(const T& map) {
  Value value = Value::map();
  for (const auto& [key, item] : map) {
    value.append(to_value(key));
    value.append(to_value(item));
  }
  return value;
}

template <class Module>
Value module_to(const Module& module) {
  Value map = Value::map();
  for (const auto& tensors : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : tensors) map.insert(item.key(), Value::of_tensor(item->detach()));
  }
  return map;
}

// An unknown type compiles, and fails only the calls that pass a value of it.
template <class T>
struct Converter {
  static T from(const Value& value) {
    if constexpr (requires { &Crossing<T>::from; }) {
      return cross_from(value, &Crossing<T>::from);
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(from_value<std::underlying_type_t<T>>(value));
    } else if constexpr (HasFields<T> && std::is_default_constructible_v<T>) {
      return struct_from<T>(value);
    } else if constexpr (MapLike<T>) {
      return map_from<T>(value);
    } else if constexpr (requires(T& items) { items.insert(items.end(), *items.begin()); }) {
      return sequence_from<T>(value);
    } else {
      no_converter(typeid(T));
    }
  }

  static Value to(const T& object) {
    if constexpr (requires { Crossing<T>::to(object); }) {
      return to_value(Crossing<T>::to(object));
    } else if constexpr (std::is_enum_v<T>) {
      return to_value(static_cast<std::underlying_type_t<T>>(object));
    } else if constexpr (requires { object.named_buffers(); }) {
      return module_to(object);
    } else if constexpr (HasFields<T>) {
      return struct_to(object);
    } else if constexpr (MapLike<T>) {
      return map_to(object);
    } else if constexpr (SequenceLike<T>) {
      return sequence_to(object);
    } else if constexpr (Owner<T>) {
      return object ? to_value(*object) : Value();
    } else {
      no_converter(typeid(T));
    }
  }
};

}  // namespace parity
