// Drives a container, or a bare Module. parity/scripts/containers.py does the same in Python.
#pragma once

#include <parity/holding.h>
#include <parity/port.h>

namespace parity {

template <class Container>
struct Holding : AnyHolding {
  template <class... Kinds>
  static constexpr bool kIs = (std::same_as<Container, Kinds> || ...);
  using Sequential = torch::nn::SequentialImpl;
  using ModuleList = torch::nn::ModuleListImpl;
  using ModuleDict = torch::nn::ModuleDictImpl;
  using ParameterList = torch::nn::ParameterListImpl;
  using ParameterDict = torch::nn::ParameterDictImpl;

  std::shared_ptr<Container> container = std::make_shared<Container>();

  auto made(int item) {
    if constexpr (kIs<ParameterList, ParameterDict>) {
      return layer(item)->bias;
    } else {
      return layer(item);
    }
  }

  Value items() {
    if constexpr (kIs<ModuleDict, ParameterDict>) return numbers(*container);
    Value list = Value::list();
    if constexpr (kIs<Sequential, ModuleList, ParameterList>) {
      for (size_t index = 0; index < container->size(); ++index)
        list.append(number((*container)[index]));
    }
    return list;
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
    }
  }

  Value ask(const Call& call, int item) {
    if (const auto answer = ask_any(call, *container, item)) return *answer;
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
    return view(*container, items());
  }

  Value run(const Call& call) {
    const int item = call.get<int>("item", 0);
    change_sequence(call, item);
    change_by_key(call, item);
    if (call.is("clone")) container = std::dynamic_pointer_cast<Container>(container->clone());
    change_any(call, *container, item);
    return ask(call, item);
  }
};

template <class Container>
Value run_container(Call& call) {
  const auto make = [] { return Holding<Container>(); };
  return call.constructing() ? adopt(call, make) : adopted(call, make).run(call);
}

}  // namespace parity
