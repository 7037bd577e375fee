// The calls that every container has from Module. They are no template, so they compile once.
#pragma once

#include <parity/module_methods.h>
#include <torch/nn.h>
#include <torch/optim/sgd.h>

namespace parity {

// A user's own module. Its child is a Linear, or a bare Module with a weight.
struct Subclass : torch::nn::Cloneable<Subclass> {
  explicit Subclass(bool has_linear) : has_linear(has_linear) { reset(); }

  void reset() override {
    if (has_linear) return (void)register_module("child", torch::nn::Linear(1, 1));
    register_module("child", std::make_shared<Module>())
        ->register_parameter("weight", at::zeros({1, 1}));
  }

  bool has_linear;
};

// Items are known by number, and one number always gives the same object. Item 0 is frozen.
struct AnyHolding {
  using Module = torch::nn::Module;

  std::map<int, std::shared_ptr<torch::nn::LinearImpl>> layers;
  std::string checkpoint;

  auto layer(int item) {
    auto& made = layers[item];
    if (!made) {
      made = std::make_shared<torch::nn::LinearImpl>(1, 1);
      made->weight.requires_grad_(item).data().fill_(0.5);
      made->bias.requires_grad_(item).data().fill_(item);
    }
    return made;
  }

  static Value number(const at::Tensor& tensor) { return to_value(tensor.item<double>()); }
  static Value number(const std::shared_ptr<Module>& module) {
    return number(module->parameters().at(1));
  }

  static Value numbers(const auto& named) {
    Value list = Value::list();
    for (const auto& item : named) {
      list.append(to_value(std::tuple(item.key())));
      list.items.back().append(number(item.value()));
    }
    return list;
  }

  static Value view(const Module& container, Value items) {
    Value seen = Value::map(), tensors = Value::list();
    std::map<const void*, size_t> identities;
    for (const auto& named : {container.named_parameters(), container.named_buffers()}) {
      for (const auto& item : named) {
        const size_t identity =
            identities.emplace(item->const_data_ptr(), identities.size()).first->second;
        tensors.append(to_value(
            std::tuple(item.key(), item->requires_grad(), item->detach().clone(), identity)));
      }
    }
    seen.insert("items", std::move(items));
    seen.insert("children", numbers(container.named_children()));
    seen.insert("tensors", std::move(tensors));
    seen.insert("training", to_value(container.is_training()));
    return seen;
  }

  void change_any(const Call& call, Module& container, int item) {
    const auto key = call.get<std::string>("key", "");
    if (call.is("replace_module")) container.replace_module(key, layer(item));
    if (call.is("remove_module")) container.unregister_module(key);
    if (call.is("register_parameter")) container.register_parameter(key, layer(item)->bias, item);
    if (call.is("register_buffer"))
      container.register_buffer(key, at::full({1}, item, call.get<at::ScalarType>("dtype")));
    if (call.is("train")) container.train(call.get<bool>("mode"));
    if (call.is("to")) container.to(call.get<at::ScalarType>("dtype"));
    if (call.is("save")) checkpoint = checkpoint_of(container);
    if (call.is("load")) load(container, checkpoint);
    if (call.is("sgd_step")) {
      for (const at::Tensor& parameter : container.parameters())
        parameter.mutable_grad() = at::ones_like(parameter);
      torch::optim::SGD(container.parameters(), 0.125).step();
    }
  }

  std::optional<Value> ask_any(const Call& call, Module& container, int item) {
    Value seen = Value::map();
    if (call.is("count_parameters")) return to_value(container.parameters().size());
    if (call.is("count_modules")) {
      seen.insert("modules", to_value(container.modules().size()));
      seen.insert("children", to_value(container.children().size()));
      return seen;
    }
    if (call.is("apply")) {
      std::vector<bool> is_container;
      container.apply([&](Module& module) { is_container.push_back(&module == &container); });
      return to_value(is_container);
    }
    if (call.is("convert_item")) {
      torch::nn::LinearImpl converted(1, 1);
      converted.weight.mutable_grad() = at::ones({1, 1});
      converted.to(call.get<at::ScalarType>("dtype"));
      return to_value(converted.weight.grad());
    }
    if (call.is("load_item")) {
      torch::nn::LinearImpl saved(call.get<int>("width"), 1), loading(1, 1);
      saved.weight.data().fill_(2);
      load(loading, checkpoint_of(saved));
      return to_value(loading.weight.detach());
    }
    if (call.is("clone_subclass")) {
      const Subclass original(call.get<std::string>("child") == "Linear");
      original.parameters().at(0).data().fill_(7);
      return to_value(original.clone()->parameters().at(0).detach());
    }
    if (!call.is("clone_item")) return std::nullopt;
    const auto original = layer(item);
    at::globalContext().defaultGenerator(at::kCPU).unsafeGetGeneratorImpl()->set_current_seed(0);
    seen.insert("requires_grad", to_value(original->clone()->parameters().at(0).requires_grad()));
    if (call.get<bool>("then_draw")) seen.insert("next_draw", to_value(at::rand({1})));
    return seen;
  }
};

}  // namespace parity
