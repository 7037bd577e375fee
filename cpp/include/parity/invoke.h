// Calls a function or method with the arguments of a step, in the types that its signature names.
#pragma once

#include <parity/call.h>

namespace parity {

template <class... P>
struct Parameters {};

// Each picker deduces the parameters of what it is shown. Those of one arity see through overloads.
#define PARITY_PICK(...)                                                \
  template <class R __VA_OPT__(, ) __VA_ARGS__>                         \
  Parameters<PARITY_TYPES> operator()(R (*)(PARITY_TYPES)) const;       \
  template <class R, class Self __VA_OPT__(, ) __VA_ARGS__>             \
  Parameters<PARITY_TYPES> operator()(R (Self::*)(PARITY_TYPES)) const; \
  template <class R, class Self __VA_OPT__(, ) __VA_ARGS__>             \
  Parameters<PARITY_TYPES> operator()(R (Self::*)(PARITY_TYPES) const) const;

#define PARITY_TYPES P...
struct PickAny {
  PARITY_PICK(class... P)
};
#undef PARITY_TYPES
#define PARITY_TYPES
struct Pick0 {
  PARITY_PICK()
};
#undef PARITY_TYPES
#define PARITY_TYPES A
struct Pick1 {
  PARITY_PICK(class A)
};
#undef PARITY_TYPES
#define PARITY_TYPES A, B
struct Pick2 {
  PARITY_PICK(class A, class B)
};
#undef PARITY_TYPES
#define PARITY_TYPES A, B, C
struct Pick3 {
  PARITY_PICK(class A, class B, class C)
};
#undef PARITY_TYPES
#define PARITY_TYPES A, B, C, D
struct Pick4 {
  PARITY_PICK(class A, class B, class C, class D)
};
#undef PARITY_TYPES
#undef PARITY_PICK

struct PickOfObject {
  template <class Callable>
  auto operator()(const Callable&) const -> decltype(PickAny()(&Callable::operator()));
};

struct Overload {
  size_t arity;
  bool is_guessed;  // its signature cannot be read, and it takes this many tensors
  std::function<Value(const std::vector<Value>&)> run;
  size_t outputs = 0;  // its last parameters, which stand for its result if the call has none
};

// Runs the one that needs the fewest of Python's defaults, so that C++'s own are compared too.
Value run_overload(const Call& call, const std::vector<Overload>& overloads);

// Its name for messages, as in "argument 2 (out)". A buffer that is lent next is this argument.
std::string start_argument(size_t position);

// What is assigned to a `Tensor&` is what its caller holds afterwards.
void note_assignment(const Tensor& given, const Tensor& now);
// And so is what any other reference holds.
void note_written(size_t position, Value now);
// C++ may fill this argument. The original tells whether it is an input, an output or scratch.
void note_writable(size_t position);

// A type that gives C++ memory to write to, though it is passed by value.
template <class T>
concept Lends = Converter<T>::is_writable;

// Beside a result, only raw buffers count. Whatever else C++ changes is compared as it is.
template <class P>
bool is_writable(const Value& given, bool has_result) {
  using Type = std::remove_cvref_t<P>;
  if constexpr (std::same_as<Type, Tensor> || std::same_as<Type, std::optional<Tensor>>) {
    return !has_result;
  } else if constexpr (std::same_as<P, Type&>) {
    return !has_result || is_buffer(given);
  } else {
    return Lends<Type>;
  }
}

template <class P>
concept Fillable = std::is_lvalue_reference_v<P> && !std::is_const_v<std::remove_reference_t<P>> &&
                   std::is_default_constructible_v<std::remove_reference_t<P>>;

template <class... P>
constexpr size_t trailing_outputs() {
  size_t count = 0;
  ((count = Fillable<P> ? count + 1 : 0), ...);
  return count;
}

template <class P>
std::remove_cvref_t<P> argument(const std::vector<Value>& values, size_t position) {
  if constexpr (Fillable<P>) {
    if (position >= values.size()) return std::remove_cvref_t<P>();
  }
  return from_part<std::remove_cvref_t<P>>(values[position], start_argument(position));
}

template <class T>
constexpr bool kIsPackedVector = false;
template <PackedElement T>
constexpr bool kIsPackedVector<std::vector<T>> = true;

template <class Self, class Run>
class Overloads {
 public:
  Overloads(Self& self, Run run) : self_(self), run_(run) {}

  // With each shorter list too, which C++ takes where it has default arguments.
  template <class... P>
  void add(Parameters<P...>, bool is_guessed = false) {
    [&]<size_t... Count>(std::index_sequence<Count...>) {
      (add_first<std::tuple<P...>>(std::make_index_sequence<Count + 1>(), is_guessed), ...);
    }(std::index_sequence_for<P...>());
    if (!is_guessed) add_first<std::tuple<>>(std::index_sequence<>(), false);
  }

  std::vector<Overload> found;

 private:
  template <class Types, size_t... I>
  void add_first(std::index_sequence<I...>, bool is_guessed) {
    if constexpr (std::is_invocable_v<Run, Self&, std::tuple_element_t<I, Types>...>) {
      found.push_back({sizeof...(I), is_guessed, [this](const std::vector<Value>& values) {
                         return run<std::tuple_element_t<I, Types>...>(values,
                                                                       std::index_sequence<I...>());
                       }});
      if constexpr (std::is_void_v<
                        std::invoke_result_t<Run, Self&, std::tuple_element_t<I, Types>...>>) {
        found.back().outputs = trailing_outputs<std::tuple_element_t<I, Types>...>();
      }
    }
  }

  template <class... P, size_t... I>
  Value run([[maybe_unused]] const std::vector<Value>& values, std::index_sequence<I...>) {
    [[maybe_unused]] std::tuple<std::remove_cvref_t<P>...> arguments{argument<P>(values, I)...};
    using Result = std::invoke_result_t<Run, Self&, P...>;
    Value result;
    // A method that returns its own object does so for chaining.
    if constexpr (std::is_void_v<Result> ||
                  (std::is_lvalue_reference_v<Result> &&
                   std::is_base_of_v<std::remove_cvref_t<Result>, Self>)) {
      run_(self_, static_cast<P&&>(std::get<I>(arguments))...);
    } else {
      result = to_value(run_(self_, static_cast<P&&>(std::get<I>(arguments))...));
    }
    if (values.size() < sizeof...(P)) result = Value::list();
    (note_reference<P>(I, values, std::get<I>(arguments), result), ...);
    [[maybe_unused]] const bool has_result = !result.is(Value::Kind::None);
    ((I < values.size() && is_writable<P>(values[I], has_result) ? note_writable(I) : void()), ...);
    if (values.size() + 1 == sizeof...(P)) return result.items.at(0);
    return result;
  }

  template <class P>
  static void note_reference(size_t position, const std::vector<Value>& values, const auto& now,
                             Value& outputs) {
    using Type = std::remove_reference_t<P>;
    if constexpr (std::is_lvalue_reference_v<P> && !std::is_const_v<Type> &&
                  !Lends<Type> && requires { Converter<Type>::to(now); }) {
      if (position >= values.size()) return outputs.append(to_value(now));
      const Value& given = values[position];
      if constexpr (std::same_as<Type, Tensor>) return note_assignment(given.tensor, now);
      if constexpr (StableTensor<Type>) return note_assignment(given.tensor, to_value(now).tensor);
      if constexpr (kIsPackedVector<Type>) {
        if (given.is(Value::Kind::Tensor)) {
          const Dtype dtype = dtype_of<typename Type::value_type>();
          return note_elements(given.tensor, dtype, now.size(), bytes_of(now));
        }
      }
      Value written = to_value(now);
      if (given.is(Value::Kind::Tensor) && written.is(Value::Kind::Tensor)) {
        return note_array(given.tensor, elements_of(written.tensor));
      }
      note_written(position, std::move(written));
    }
  }

  Self& self_;
  Run run_;
};

// `show` hands the target to a picker, `run` calls it, and `read` reads it if it is a data member.
template <class Self, class Show, class Run, class Read = std::nullptr_t>
Value invoke(const Call& call, Self&& self, Show, Run run, Read read = nullptr) {
  Overloads<std::remove_reference_t<Self>, Run> overloads(self, run);
  const auto add = [&]<class Pick>(Pick) {
    if constexpr (std::is_invocable_v<Show, Self&, Pick>) {
      overloads.add(std::invoke_result_t<Show, Self&, Pick>());
    }
  };
  if constexpr (std::is_invocable_v<Show, Self&, PickAny> ||
                std::is_invocable_v<Show, Self&, PickOfObject>) {
    add(PickAny()), add(PickOfObject());
  } else {
    add(Pick0()), add(Pick1()), add(Pick2()), add(Pick3()), add(Pick4());
#ifndef PARITY_NO_TORCH
    // A module holder seems to take any arguments, and then does not compile.
    if constexpr (!requires { typename std::decay_t<decltype(read(self))>::ContainedType; }) {
      overloads.add(Parameters<Tensor, Tensor, Tensor, Tensor>(), /*is_guessed=*/true);
    }
#endif
    if constexpr (std::is_invocable_v<Read, Self&>) {
      overloads.found.push_back({0, false, [&](const auto&) { return to_value(read(self)); }});
    }
  }
  return run_overload(call, overloads.found);
}

}  // namespace parity

#define PARITY_RETURNS(...) \
  ->decltype(__VA_ARGS__) { return __VA_ARGS__; }
#define PARITY_ARGUMENTS std::forward<decltype(arguments)>(arguments)...

#define PARITY_FUNCTION(...)                                                              \
  parity::invoke(                                                                         \
      call, nullptr, [&](auto&, auto pick) -> decltype(pick(__VA_ARGS__)) { return {}; }, \
      [&](auto&, auto&&... arguments) PARITY_RETURNS(__VA_ARGS__(PARITY_ARGUMENTS)))

#define PARITY_METHOD(object, name)                                                    \
  parity::invoke(                                                                      \
      call, object,                                                                    \
      []<class Self>(Self&, auto pick) -> decltype(pick(&Self::name)) { return {}; },  \
      [](auto& self, auto&&... arguments) PARITY_RETURNS(self.name(PARITY_ARGUMENTS)), \
      []<class Self>(Self& self) -> const auto&                                        \
        requires std::is_member_object_pointer_v<decltype(&Self::name)>                \
      { return self.name; })
