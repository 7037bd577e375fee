// Conversions for the types of torch::nn's options and results.
#pragma once

#include <parity/module.h>
#include <torch/nn.h>

namespace parity {

// Whether Python's 'nearest-exact' is the enumerator kNearestExact.
inline bool spells(std::string_view text, std::string_view enumerator) {
  const auto letters = [](std::string_view spelling) {
    std::string kept_letters;
    for (const unsigned char letter : spelling) {
      if (letter != '_' && letter != '-') kept_letters += static_cast<char>(std::tolower(letter));
    }
    return kept_letters;
  };
  return letters(text) == letters(enumerator.substr(1));
}

template <class T>
concept Enumerator =
    std::is_empty_v<T> && requires(T tag) { torch::enumtype::_compute_enum_name()(tag); };

template <Enumerator T>
struct Converter<T> {
  static T from(const Value& value) {
    const std::string name = torch::enumtype::_compute_enum_name()(T());
    if (!value.is(Value::Kind::String) || !spells(value.text, name)) value.reject(name);
    return T();
  }
};

// As in Python, one number or a list of one stands for every dimension.
template <class Array, size_t D, class Element>
Array expanded(const Value& value) {
  const bool is_list = value.is(Value::Kind::List);
  if (is_list && value.items.size() != 1) value.require_list(D);
  Array array(std::array<Element, D>{});
  for (size_t index = 0; index < D; ++index) {
    const Value& item = is_list ? value.items[index % value.items.size()] : value;
    auto& element = (*array)[index];
    element = from_value<std::remove_reference_t<decltype(element)>>(item);
  }
  return array;
}

template <size_t D, class T>
struct Converter<torch::ExpandingArray<D, T>> {
  static auto from(const Value& value) {
    return expanded<torch::ExpandingArray<D, T>, D, T>(value);
  }
};

template <size_t D, class T>
struct Converter<torch::ExpandingArrayWithOptionalElem<D, T>> {
  static auto from(const Value& value) {
    return expanded<torch::ExpandingArrayWithOptionalElem<D, T>, D, T>(value);
  }
};

template <class... Arguments>
struct Converter<std::function<at::Tensor(Arguments...)>> {
  static std::function<at::Tensor(Arguments...)> from(const Value& value) {
    return [nested = Nested(value)](Arguments... arguments) {
      Value list = Value::list();
      (list.append(to_value(arguments)), ...);
      return nested(list).to_tensor();
    };
  }
};

inline std::shared_ptr<torch::nn::Module> nested_module(const Value& value) {
  return std::static_pointer_cast<torch::nn::Module>(Nested(value).subject().object);
}

template <class Holder>
  requires std::derived_from<Holder, torch::nn::ModuleHolder<typename Holder::ContainedType>>
struct Converter<Holder> {
  static Holder from(const Value& value) {
    auto impl = std::dynamic_pointer_cast<typename Holder::ContainedType>(nested_module(value));
    if (!impl) value.reject("a module of one fixed class");
    return Holder(std::move(impl));
  }
  static Value to(const Holder& holder) { return holder ? module_to(*holder) : Value(); }
};

// AnyModule must know the static type. A template, so that only its users pay for compiling it.
template <std::same_as<torch::nn::AnyModule> Any>
struct Converter<Any> {
  static Any from(const Value& value) {
    return first_of<torch::nn::LayerNormImpl, torch::nn::TransformerEncoderImpl,
                    torch::nn::TransformerDecoderImpl>(nested_module(value));
  }

 private:
  template <class Impl, class... Rest>
  static Any first_of(const std::shared_ptr<torch::nn::Module>& module) {
    if (auto impl = std::dynamic_pointer_cast<Impl>(module)) return Any(std::move(impl));
    if constexpr (sizeof...(Rest) == 0) {
      throw Fault{"only a LayerNorm, TransformerEncoder or TransformerDecoder can be passed here"};
    } else {
      return first_of<Rest...>(module);
    }
  }
};

template <std::same_as<torch::nn::utils::rnn::PackedSequence> Packed>
struct Converter<Packed> {
  using Fields = std::array<at::Tensor, 4>;
  static Packed from(const Value& value) {
    return std::make_from_tuple<Packed>(from_value<Fields>(value));
  }
  static Value to(const Packed& packed) {
    return to_value(Fields{packed.data(), packed.batch_sizes(), packed.sorted_indices(),
                           packed.unsorted_indices()});
  }
};

// Each tensor stands for a parameter that has it as its gradient; None, for one that has none.
inline std::vector<at::Tensor> with_gradients(const Call& call, const char* name) {
  std::vector<at::Tensor> parameters;
  for (const at::Tensor& gradient : call.get<std::vector<at::Tensor>>(name)) {
    parameters.push_back(gradient.defined() ? at::zeros_like(gradient) : at::zeros({1}));
    parameters.back().mutable_grad() = gradient;
  }
  return parameters;
}

template <>
struct Converter<torch::nn::ASMoutput> {
  static Value to(const torch::nn::ASMoutput& result) {
    Value list = Value::list();
    list.append(to_value(result.output));
    list.append(to_value(result.loss));
    return list;
  }
};

}  // namespace parity

// An argument of the constructor of `Options`, with the type of the option of that name.
#define PARITY_OPTION(name) call.get<decltype(std::declval<Options&>().name())>(#name)
