// Drives a container, or a bare Module. parity/scripts/containers.py does the same in Python.
#pragma once

#include <parity/module_methods.h>
#include <parity/port.h>
#include <torch/nn.h>
#include <torch/optim/sgd.h>

namespace parity {

// Items are known by number, and one number always gives the same object. Item 0 is frozen.
template <class Container>
struct Holding {
  template <class... Kinds>
  static constexpr bool kIs = (std::same_as<Container, Kinds> || ...);
  using Module = torch::nn::Module;
  using Sequential = torch::nn::SequentialImpl;
  using ModuleList = torch::nn::ModuleListImpl;
  using ModuleDict = torch::nn::ModuleDictImpl;
  using ParameterList = torch::nn::ParameterListImpl;
  using ParameterDict = torch::nn::ParameterDictImpl;

  std::shared_ptr<Container> container = std::make_shared<Container>();
  std::map<int, std::shared_ptr<torch::nn::LinearImpl>> layers = {};

  auto layer(int item) {
    auto& made = layers[item];
    if (!made) {
      made = std::make_shared<torch::nn::LinearImpl>(1, 1);
      made->weight.requires_grad_(item).data().fill_(0.5);
      made->bias.requires_grad_(item).data().fill_(item);
    }
    return made;
  }

  auto made(int item) {
    if constexpr (kIs<ParameterList, ParameterDict>) {
      return layer(item)->bias;
    } else {
      return layer(item);
    }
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

  Value view() {
    Value seen = Value::map(), items = Value::list(), tensors = Value::list();
    if constexpr (kIs<ModuleDict, ParameterDict>) items = numbers(*container);
    if constexpr (kIs<Sequential, ModuleList, ParameterList>) {
      for (size_t index = 0; index < container->size(); ++index)
        items.append(number((*container)[index]));
    }
    std::map<const void*, size_t> identities;
    for (const auto& named : {container->named_parameters(), container->named_buffers()}) {
      for (const auto& item : named) {
        const size_t identity =
            identities.emplace(item->unsafeGetTensorImpl(), identities.size()).first->second;
        tensors.append(to_value(
            std::tuple(item.key(), item->requires_grad(), item->detach().clone(), identity)));
      }
    }
    seen.insert("items", std::move(items));
    seen.insert("children", numbers(container->named_children()));
    seen.insert("tensors", std::move(tensors));
    seen.insert("training", to_value(container->is_training()));
    return seen;
  }

  void change_sequence(const Call& call, int item) {
    if constexpr (kIs<Sequential, ModuleList>) {
      if (call.is("append")) container->push_back(made(item));
      if (call.is("extend")) container->extend(std::vector{made(item), made(item + 1)});
    }
    if constexpr (kIs<ParameterList>) {
      if (call.is("append")) container->append(made(item));
      if (call.is("extend")) container->extend(std::vector{made(item), made(item + 1)});
    }
    if constexpr (kIs<ModuleList>) {
      if (call.is("insert"))
        container->insert(call.get<size_t>("index"), std::shared_ptr<Module>(made(item)));
    }
  }

  void change_by_key(const Call& call, int item) {
    const auto key = call.get<std::string>("key", "");
    if constexpr (kIs<Sequential>) {
      if (call.is("add_module")) container->push_back(key, made(item));
    }
    if constexpr (kIs<ModuleDict>) {
      if (call.is("update"))
        container->update(
            std::vector{std::pair<std::string, std::shared_ptr<Module>>(key, made(item))});
    }
    if constexpr (kIs<ParameterDict>) {
      if (call.is("set")) container->insert(key, made(item));
      if (call.is("update"))
        container->update(torch::OrderedDict<std::string, at::Tensor>{{key, made(item)}});
    }
    if constexpr (kIs<ModuleDict, ParameterDict>) {
      if (call.is("pop")) container->pop(key);
      if (call.is("clear")) container->clear();
    }
    if constexpr (kIs<Module>) {
      if (call.is("add_module")) container->register_module(key, made(item));
      if (call.is("replace_module")) container->replace_module(key, made(item));
      if (call.is("remove_module")) container->unregister_module(key);
      if (call.is("register_parameter"))
        container->register_parameter(key, layer(item)->bias, item);
      if (call.is("register_buffer"))
        container->register_buffer(key, at::full({1}, item, call.get<at::ScalarType>("dtype")));
    }
  }

  Value ask(const Call& call, int item) {
    if (call.is("count_parameters")) return to_value(container->parameters().size());
    if (call.is("apply")) {
      std::vector<bool> is_container;
      container->apply([&](Module& module) { is_container.push_back(&module == container.get()); });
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
      reload(saved, [&]() -> auto& { return loading; });
      return to_value(loading.weight.detach());
    }
    if (call.is("clone_item")) {
      const auto original = layer(item);
      at::globalContext().defaultGenerator(at::kCPU).unsafeGetGeneratorImpl()->set_current_seed(0);
      const bool requires_grad = original->clone()->parameters().at(0).requires_grad();
      Value seen = Value::map();
      seen.insert("requires_grad", to_value(requires_grad));
      if (call.get<bool>("then_draw")) seen.insert("next_draw", to_value(at::rand({1})));
      return seen;
    }
    if constexpr (kIs<Sequential>) {
      if (call.is("forward")) return to_value(container->forward(at::ones({1})).detach());
    }
    if constexpr (kIs<Sequential, ModuleList, ParameterList>) {
      if (call.is("get")) return number((*container)[call.get<size_t>("index")]);
    }
    if constexpr (kIs<ModuleDict, ParameterDict>) {
      if (call.is("get")) return number((*container)[call.get<std::string>("key")]);
      if (call.is("contains")) return to_value(container->contains(call.get<std::string>("key")));
    }
    return view();
  }

  Value run(const Call& call) {
    const int item = call.get<int>("item", 0);
    change_sequence(call, item);
    change_by_key(call, item);
    if (call.is("clone")) container = std::dynamic_pointer_cast<Container>(container->clone());
    if (call.is("train")) container->train(call.get<bool>("mode"));
    if (call.is("to")) container->to(call.get<at::ScalarType>("dtype"));
    if (call.is("sgd_step")) {
      for (const at::Tensor& parameter : container->parameters())
        parameter.mutable_grad() = at::ones_like(parameter);
      torch::optim::SGD(container->parameters(), 0.125).step();
    }
    return ask(call, item);
  }
};

template <class Container>
Value run_container(Call& call) {
  const auto make = [] { return Holding<Container>(); };
  return call.constructing() ? adopt(call, make) : adopted(call, make).run(call);
}

}  // namespace parity
