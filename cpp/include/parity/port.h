// Keeps the object that a user's expression makes, in whichever way the expression holds it.
#pragma once

#include <parity/invoke.h>
#include <parity/module.h>
#include <parity/training.h>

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

// A member of that name may be anything, such as a pointer to a type that is only declared.
template <class Holder, class Held>
concept Holds = std::convertible_to<Holder&, Held&> || requires(Holder& holder) {
  { *holder } -> std::convertible_to<Held&>;
};

template <class Holder>
bool is_set(const Holder& holder) {
  if constexpr (requires { holder.is_empty(); }) return !holder.is_empty();
  if constexpr (requires { static_cast<bool>(holder); }) return static_cast<bool>(holder);
  return true;
}

// An object with a public `model`, and perhaps an `optimizer`, is a training loop or the like.
template <class Object>
void adopt_model(Subject& subject, Object& object) {
  if (!is_set(object.model)) return;
  auto& model = object_in(object.model);
  subject.module = std::make_shared<TorchModuleView>(model);
  subject.training = [&] {
    if constexpr (requires {
                    requires Holds<decltype((object.optimizer)), torch::optim::Optimizer>;
                  }) {
      if (is_set(object.optimizer)) return read_training(model, &object_in(object.optimizer));
    }
    return read_training(model, &model);
  };
}

template <class Make>
Value adopt(Call& call, Make make) {
  const std::shared_ptr<decltype(make())> made(new auto(make()));
  auto& object = object_in(*made);
  if constexpr (std::derived_from<std::remove_reference_t<decltype(object)>, torch::nn::Module>) {
    call.subject.module = std::make_shared<TorchModuleView>(object);
  } else if constexpr (requires { requires Holds<decltype((object.model)), torch::nn::Module>; }) {
    adopt_model(call.subject, object);
  }
  call.subject.object = made;
  return Value();
}

template <class Make>
auto& adopted(Call& call, Make make) {
  return object_in(*static_cast<decltype(make())*>(call.subject.object.get()));
}

}  // namespace parity
