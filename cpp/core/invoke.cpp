#include <parity/invoke.h>

#include <algorithm>

#include "step.h"

namespace parity {
namespace {

template <class T>
std::string joined(const char* separator, const std::vector<T>& items) {
  std::string text;
  for (const T& item : items) text += text_of(text.empty() ? "" : separator, item);
  return text;
}

}  // namespace

std::string start_argument(size_t position) {
  const auto& names = step.argument_names.items;
  return step.argument = text_of("argument ", position + 1) +
                         (position < names.size() ? " (" + names[position].text + ")" : "");
}

void require_fields(const Value& given, const std::vector<std::string>& names) {
  for (size_t index = 0; index < given.items.size(); index += 2) {
    const std::string& name = given.items[index].text;
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw Inexpressible{"the C++ struct has no field " + name + "; it has " +
                          joined(", ", names)};
    }
  }
}

Value run_overload(const Call& call, const std::vector<Overload>& overloads) {
  const std::vector<Value>& arguments = call.value("arguments").items;
  const auto given = static_cast<size_t>(call.value("given").integer);
  const auto is_tensor = [](const Value& value) { return value.is(Value::Kind::Tensor); };
  step.argument_names = call.has("names") ? call.value("names") : Value();
  for (size_t arity = given; arity <= arguments.size(); ++arity) {
    for (const Overload& overload : overloads) {
      if (overload.arity != arity) continue;
      if (overload.is_guessed &&
          !std::all_of(arguments.begin(), arguments.begin() + arity, is_tensor))
        continue;
      return overload.run(arguments);
    }
  }
  for (const Overload& overload : overloads) {
    if (overload.arity > arguments.size() && overload.arity <= arguments.size() + overload.outputs) {
      return overload.run(arguments);
    }
  }
  std::vector<size_t> arities;
  for (const Overload& overload : overloads) {
    if (!overload.is_guessed) arities.push_back(overload.arity);
  }
  if (arities.empty()) {
    throw Inexpressible{
        "C++ has nothing public of that name whose signature can be read. A template, or an "
        "overload with as many parameters as another, needs a lambda or a wrapper whose parameters "
        "have types"};
  }
  std::sort(arities.begin(), arities.end());
  arities.erase(std::unique(arities.begin(), arities.end()), arities.end());
  throw Inexpressible{
      text_of("the call has ", given, " arguments, and C++ takes ", joined(" or ", arities))};
}

}  // namespace parity
