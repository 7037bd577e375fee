// Adapts an object that is a torch::nn::Module, or holds one.
#pragma once

#include <parity/module.h>
#include <parity/object.h>
#include <parity/training.h>

namespace parity {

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

template <std::derived_from<torch::nn::Module> Module>
struct Adapter<Module> {
  static void adopt(Subject& subject, Module& module) {
    subject.module = std::make_shared<TorchModuleView>(module);
  }
};

template <class Object>
  requires(!std::derived_from<Object, torch::nn::Module>) && requires(Object& object) {
    requires Holds<decltype((object.model)), torch::nn::Module>;
  }
struct Adapter<Object> {
  static void adopt(Subject& subject, Object& object) { adopt_model(subject, object); }
};

}  // namespace parity
