#include "arguments.h"

#include <ATen/ops/_neg_view.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_file.h>
#include <parity/compound.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "../core/step.h"

namespace parity {
namespace {

struct Argument {
  at::Tensor tensor, leaf;
};

// `storage` is the bytes, or the path of a file that holds them.
at::Tensor read_span(const Value& storage, at::ScalarType dtype) {
  const auto elements = [&](size_t bytes) {
    return static_cast<int64_t>(bytes / c10::elementSize(dtype));
  };
  if (storage.is(Value::Kind::String)) {
    struct stat facts;
    if (stat(storage.text.c_str(), &facts)) throw Fault{storage.text + " is gone"};
    return at::from_file(storage.text, /*shared=*/false, elements(facts.st_size), dtype);
  }
  const std::string_view bytes = storage.bytes;
  auto span = at::empty({elements(bytes.size())}, dtype);
  if (!bytes.empty()) std::memcpy(span.mutable_data_ptr(), bytes.data(), bytes.size());
  return span;
}

// `description` is [dtype, sizes, strides, wants gradient, the storage that the strides span, stays
// on the CPU, the elements of that storage ahead of the first].
Argument make_argument(const Value& description, at::Device device, bool is_conj, bool is_neg) {
  const auto& fields = description.items;
  if (fields[5].to_bool()) device = at::kCPU;
  const auto dtype = from_value<at::ScalarType>(fields[0]);
  const auto sizes = from_value<std::vector<int64_t>>(fields[1]);
  const auto strides = from_value<std::vector<int64_t>>(fields[2]);
  const auto offset = from_value<int64_t>(fields[6]);
  const at::Tensor span = read_span(fields[4], dtype);
  const auto copy = [&] {
    const at::Tensor own = span.to(device, dtype, false, /*copy=*/true);
    at::Tensor view = own.as_strided(sizes, strides, offset);
    if (is_conj) view = view.conj();
    return (is_neg ? at::_neg_view(view) : view).detach();
  };
  Argument argument{copy(), {}};
  if (!fields[3].to_bool()) return argument;

  // The callee gets a tensor that is no leaf, so that it may work in place.
  argument.leaf = argument.tensor.requires_grad_();
  if (argument.leaf.is_contiguous() && !offset && !is_conj && !is_neg) {
    argument.tensor = argument.leaf.clone();
  } else if (std::find(strides.begin(), strides.end(), 0) == strides.end()) {
    argument.tensor = copy().copy_(argument.leaf);
  }
  return argument;
}

// The setting `name` lists the numbers of the tensors that are such a lazy view.
bool is_listed(const Value& settings, const char* name, size_t number) {
  const Value* listed = settings.find(name);
  return listed && std::ranges::any_of(listed->items, [&](const Value& item) {
           return item.integer == static_cast<int64_t>(number);
         });
}

}  // namespace

Arguments materialize(const Value& settings, at::Device device, Value& values) {
  Arguments arguments;
  for (const Value& description : settings.at("tensors").items) {
    const size_t number = arguments.tensors.size();
    const auto [tensor, leaf] = make_argument(description, device,
                                              is_listed(settings, "is_conj", number),
                                              is_listed(settings, "is_neg", number));
    arguments.tensors.push_back(tensor);
    arguments.leaves.push_back(leaf);
  }
  if (!arguments.tensors.empty()) resolve(values, arguments.tensors);
  return arguments;
}

}  // namespace parity
