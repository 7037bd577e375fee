// Keeps the object that a user's expression makes, in whichever way the expression holds it.
#pragma once

#include <parity/invoke.h>

#include <stdexcept>

namespace parity {

// Looks through a module holder, a smart pointer or a plain one.
template <class Made>
auto& object_in(Made& made) {
  if constexpr (requires {
                  made.operator->();
                  *made;
                } || std::is_pointer_v<Made>) {
    if constexpr (requires { made == nullptr; }) {
      if (made == nullptr) throw std::runtime_error("the expression gives a null pointer");
    }
    return *made;
  } else {
    return made;
  }
}

// The tensors among the arguments of a call, in order. An exported model takes no others.
std::vector<Tensor> tensors_of(const Call& call);

// Tells the executor what else it can do with an object. Each kind has a specialisation.
template <class Object>
struct Adapter {
  static void adopt(Subject&, Object&) {}
};

template <class Make>
Value adopt(Call& call, Make make) {
  const std::shared_ptr<decltype(make())> made(new auto(make()));
  auto& object = object_in(*made);
  Adapter<std::remove_reference_t<decltype(object)>>::adopt(call.subject, object);
  call.subject.object = made;
  return Value();
}

template <class Make>
auto& adopted(Call& call, Make make) {
  return object_in(*static_cast<decltype(make())*>(call.subject.object.get()));
}

// `own` calls the method by its signature. An exported model has none, so its adapter does it.
template <class Object, class Own>
Value call_method(const Call& call, Object& object, const char* name, Own own) {
  if constexpr (requires { &Adapter<Object>::call; }) {
    return Adapter<Object>::call(call, object, name);
  } else {
    return own(object);
  }
}

}  // namespace parity

#define PARITY_CALL(object, name) \
  parity::call_method(call, object, #name, [&](auto& own) { return PARITY_METHOD(own, name); })
