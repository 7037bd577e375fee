// Keeps the object that a user's expression makes, in whichever way the expression holds it.
#pragma once

#include <parity/invoke.h>
#include <parity/module.h>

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

template <class Make>
Value adopt(Call& call, Make make) {
  const std::shared_ptr<decltype(make())> made(new auto(make()));
  auto& object = object_in(*made);
  if constexpr (std::derived_from<std::remove_reference_t<decltype(object)>, torch::nn::Module>) {
    call.subject.module = std::make_shared<TorchModuleView>(object);
  }
  call.subject.object = made;
  return Value();
}

template <class Make>
auto& adopted(Call& call, Make make) {
  return object_in(*static_cast<decltype(make())*>(call.subject.object.get()));
}

}  // namespace parity
