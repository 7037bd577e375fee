#include "given_weights.h"

#include "../core/step.h"

namespace parity {
namespace {

std::map<std::string, at::Tensor> given_tensors;

}  // namespace

void give_weights(const Value& tensors) {
  for (size_t index = 0; index < tensors.items.size(); index += 2) {
    const Value& item = tensors.items[index + 1];
    given_tensors[tensors.items[index].text] =
        item.is(Value::Kind::String) ? given_tensors.at(item.text) : item.tensor;
  }
}

void forget_weights() {
  given_tensors.clear();
  give_weights_file("");
}

std::map<std::string, at::Tensor> weights() {
  if (!given_tensors.empty()) return given_tensors;
  throw Fault{"parity::weights() is for the `cpp` expression of suite.module or suite.trace"};
}

}  // namespace parity
