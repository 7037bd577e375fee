#include <parity/invoke.h>

#include <algorithm>

namespace parity {

void require_fields(const Value& given, const std::vector<std::string>& names) {
  for (size_t index = 0; index < given.items.size(); index += 2) {
    const std::string& name = given.items[index].text;
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      throw Inexpressible{"the C++ struct has no field " + name + "; it has " +
                          c10::Join(", ", names)};
    }
  }
}

Value run_overload(const Call& call, const std::vector<Overload>& overloads) {
  const std::vector<Value>& arguments = call.value("arguments").items;
  const auto given = static_cast<size_t>(call.value("given").integer);
  const auto is_tensor = [](const Value& value) { return value.is(Value::Kind::Tensor); };
  for (size_t arity = given; arity <= arguments.size(); ++arity) {
    for (const Overload& overload : overloads) {
      if (overload.arity != arity) continue;
      if (overload.is_guessed &&
          !std::all_of(arguments.begin(), arguments.begin() + arity, is_tensor))
        continue;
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
      c10::str("the call has ", given, " arguments, and C++ takes ", c10::Join(" or ", arities))};
}

}  // namespace parity
