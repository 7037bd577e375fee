// The fields of a struct, by name. An aggregate needs no declaration.
#pragma once

#include <parity/value.h>

#include <tuple>

namespace parity {

// Has `names()` and `tie(object)` for each type whose fields are known.
template <class T>
struct Fields {};

namespace reflection {

constexpr size_t kMostFields = 24;

struct AnyField {
  template <class T>
  operator T&() const&& {
    std::abort();
  }
};

// The longest list of initialisers that T takes.
template <class T, class... Given>
constexpr size_t field_count() {
  if constexpr (sizeof...(Given) <= kMostFields && requires { T{Given{}..., AnyField{}}; }) {
    return field_count<T, Given..., AnyField>();
  } else {
    return sizeof...(Given);
  }
}

#define PARITY_TIE(count, ...)                                    \
  if constexpr (field_count<std::remove_const_t<T>>() == count) { \
    auto& [__VA_ARGS__] = object;                                 \
    return std::tie(__VA_ARGS__);                                 \
  }
#define PARITY_TIE_4(base, ...)                            \
  PARITY_TIE(base + 1, __VA_ARGS__ __VA_OPT__(, ) w)       \
  PARITY_TIE(base + 2, __VA_ARGS__ __VA_OPT__(, ) w, x)    \
  PARITY_TIE(base + 3, __VA_ARGS__ __VA_OPT__(, ) w, x, y) \
  PARITY_TIE(base + 4, __VA_ARGS__ __VA_OPT__(, ) w, x, y, z)

template <class T>
constexpr auto tie_fields(T& object) {
  PARITY_TIE_4(0)
  PARITY_TIE_4(4, a, b, c, d)
  PARITY_TIE_4(8, a, b, c, d, e, f, g, h)
  PARITY_TIE_4(12, a, b, c, d, e, f, g, h, i, j, k, l)
  PARITY_TIE_4(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  PARITY_TIE_4(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
}

#undef PARITY_TIE_4
#undef PARITY_TIE

// Room for a T that is never constructed. Only the addresses of its fields are used.
template <class T>
union Room {
  constexpr Room() : nothing() {}
  constexpr ~Room() {}
  char nothing;
  T object;
};
template <class T>
inline Room<T> room;

struct Address {
  const void* of_field;
};

// The compiler spells the address as a path that ends in the field's name.
template <Address>
const char* spelled() {
  return __PRETTY_FUNCTION__;
}

template <class T>
concept Aggregate = std::is_class_v<T> && std::is_aggregate_v<T> && field_count<T>() > 0 &&
                    field_count<T>() <= kMostFields;

}  // namespace reflection

template <reflection::Aggregate T>
struct Fields<T> {
  static auto tie(auto& object) { return reflection::tie_fields(object); }
  static std::vector<std::string> names() {
    return names(std::make_index_sequence<reflection::field_count<T>()>());
  }

 private:
  template <size_t... I>
  static std::vector<std::string> names(std::index_sequence<I...>) {
    using namespace reflection;
    return {identifiers_in(spelled<Address{&std::get<I>(tie_fields(room<T>.object))}>()).back()...};
  }
};

}  // namespace parity

#define PARITY_RESCAN_4(...) \
  PARITY_RESCAN_1(PARITY_RESCAN_1(PARITY_RESCAN_1(PARITY_RESCAN_1(__VA_ARGS__))))
#define PARITY_RESCAN_16(...) \
  PARITY_RESCAN_4(PARITY_RESCAN_4(PARITY_RESCAN_4(PARITY_RESCAN_4(__VA_ARGS__))))
#define PARITY_RESCAN(...) PARITY_RESCAN_16(PARITY_RESCAN_16(PARITY_RESCAN_16(__VA_ARGS__)))
#define PARITY_RESCAN_1(...) __VA_ARGS__
#define PARITY_PARENTHESES ()
#define PARITY_MEMBERS_AGAIN() PARITY_MEMBERS
#define PARITY_MEMBERS(first, ...) \
  object.first __VA_OPT__(, PARITY_MEMBERS_AGAIN PARITY_PARENTHESES(__VA_ARGS__))

// Lists the public fields of a class that has a constructor or a base, or of part of a struct.
#define PARITY_FIELDS(Type, ...)                                                                   \
  template <>                                                                                      \
  struct parity::Fields<Type> {                                                                    \
    static auto tie(auto& object) { return std::tie(PARITY_RESCAN(PARITY_MEMBERS(__VA_ARGS__))); } \
    static std::vector<std::string> names() { return parity::identifiers_in(#__VA_ARGS__); }       \
  };
