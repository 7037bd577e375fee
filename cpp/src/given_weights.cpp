#include "given_weights.h"

#include <parity/call.h>

namespace parity {
namespace {

std::map<std::string, at::Tensor> given_tensors;
std::string given_file;

constexpr char kOnlyInAnObject[] = " is for the `cpp` expression of suite.module or suite.trace";

}  // namespace

void give_weights(const Value& tensors) {
  for (size_t index = 0; index < tensors.items.size(); index += 2) {
    const Value& item = tensors.items[index + 1];
    given_tensors[tensors.items[index].text] =
        item.is(Value::Kind::String) ? given_tensors.at(item.text) : item.tensor;
  }
}

void give_weights_file(std::string path) { given_file = std::move(path); }

void forget_weights() {
  given_tensors.clear();
  given_file.clear();
}

std::map<std::string, at::Tensor> weights() {
  if (given_tensors.empty()) throw Fault{std::string("parity::weights()") + kOnlyInAnObject};
  return given_tensors;
}

std::string weights_file() {
  if (given_file.empty()) throw Fault{std::string("parity::weights_file()") + kOnlyInAnObject};
  return given_file;
}

}  // namespace parity
