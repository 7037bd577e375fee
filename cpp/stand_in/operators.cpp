// Runs each operator with its CPU kernel, under CUDA's rules for devices and bad values.
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>

#include "host_views.h"

namespace stand_in {
namespace {

// They have no CPU kernel of their own, and their general one knows only the built-in devices.
constexpr std::string_view kComposite[] = {"aten::copy_", "aten::_convolution",
                                           "aten::convolution_backward"};
// What a CPU kernel says where CUDA's has an assert.
constexpr std::string_view kAsserted[] = {
    "index out of range in self", "is out of bounds for dimension",
    "is out of bounds.",          "should be between 0 and 1",
    "Found an invalid max index", "target out of range",
    "probability tensor contains", "invalid multinomial distribution"};

template <class Visit>
void map_tensors(c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    value = visit(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    const c10::impl::GenericList items = value.toList().copy();
    for (size_t index = 0; index < items.size(); ++index) {
      c10::IValue item = items.get(index);
      map_tensors(item, visit);
      items.set(index, std::move(item));
    }
    value = items;
  }
}

bool is_written(const c10::Argument& parameter) {
  return parameter.alias_info() && parameter.alias_info()->isWrite();
}

// CUDA takes these from the host: a source or target of a copy, a number, indices and lengths.
bool may_be_elsewhere(const c10::OperatorHandle& op, const c10::Argument& parameter,
                      const at::Tensor& tensor) {
  const bool is_index = parameter.name() == "indices" && parameter.type()->cast<c10::ListType>();
  const bool is_small = (!tensor.dim() && !is_written(parameter)) || parameter.name().ends_with("_lengths");
  return op.schema().name() == "aten::copy_" || (tensor.is_cpu() && (is_index || is_small));
}

c10::Device device_of(c10::ArrayRef<c10::IValue> arguments) {
  std::optional<c10::Device> found;
  for (c10::IValue argument : arguments) {
    if (argument.isDevice() && argument.toDevice().type() == kType) {
      return resolved(argument.toDevice());
    }
    map_tensors(argument, [&](const at::Tensor& tensor) {
      if (!found && tensor.defined() && !tensor.is_cpu()) found = tensor.device();
      return tensor;
    });
  }
  return found ? *found : resolved(kType);
}

// While it lives, the CPU's kernels draw from this generator.
struct Drawing {
  explicit Drawing(at::Generator own) : generator(std::move(own)) { swap_with_cpu(generator); }
  ~Drawing() { swap_with_cpu(generator); }
  at::Generator generator;
};

// The operators whose new memory is not written, unless torch is asked to fill it.
bool leaves_memory_unwritten(std::string_view name) {
  return (name == "aten::empty" || name == "aten::empty_strided" || name == "aten::resize_") &&
         !at::globalContext().deterministicAlgorithms();
}

// A GPU's new memory is out of malloc's reach. It often holds zeros, which hide a missing write.
void clear_from(size_t start, const c10::Storage& host) {
  if (host.nbytes() <= start) return;
  std::memset(static_cast<char*>(host.mutable_data()) + start, 0, host.nbytes() - start);
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  require_usable();
  const auto& parameters = op.schema().arguments();
  const std::string& name = op.schema().name();
  c10::IValue* const arguments = stack->data() + stack->size() - parameters.size();
  const c10::Device device = device_of(c10::ArrayRef(arguments, parameters.size()));
  at::Generator generator = default_generator(device.index());
  HostViews views(device);
  c10::SmallVector<at::Tensor> written;
  for (size_t index = 0; index < parameters.size(); ++index) {
    c10::IValue& argument = arguments[index];
    if (argument.isDevice()) argument = c10::Device(c10::kCPU);
    if (argument.isStorage()) argument = views.lend(argument.toStorage());
    if (argument.isGenerator()) {
      generator = std::exchange(argument, c10::IValue()).toGenerator();
      TORCH_CHECK(generator.device().type() == kType, "Expected a generator on ", device, ", but ",
                  name, " got one on ", generator.device());
    }
    map_tensors(argument, [&](const at::Tensor& tensor) {
      TORCH_CHECK(!tensor.defined() || tensor.device() == device ||
                      may_be_elsewhere(op, parameters[index], tensor),
                  "Expected all tensors to be on the same device, but ", name, " runs on ", device,
                  " and got `", parameters[index].name(), "`, of shape ", tensor.sizes(), ", on ",
                  tensor.device());
      if (is_written(parameters[index]) && !op.hasTag(at::Tag::inplace_view)) written.push_back(tensor);
      return views.lend(tensor);
    });
  }
  const bool is_allocation = leaves_memory_unwritten(name);
  const bool is_resize = is_allocation && arguments[0].isTensor();
  const size_t bytes_before = is_resize ? arguments[0].toTensor().storage().nbytes() : 0;
  try {
    std::optional<Drawing> drawing;
    if (op.hasTag(at::Tag::nondeterministic_seeded)) drawing.emplace(generator);
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const std::exception& error) {
    views.follow_changes();
    const std::string text(error.what(), std::strcspn(error.what(), "\n"));
    const auto is_in_text = [&](std::string_view part) { return text.find(part) != text.npos; };
    if (std::ranges::any_of(kAsserted, is_in_text)) fail_assert(name + ": " + text);
    throw;
  }
  if (is_allocation) clear_from(bytes_before, stack->back().toTensor().storage());
  views.follow_changes();
  for (const at::Tensor& tensor : written) mark_written(tensor);
  for (auto result = stack->end() - op.schema().returns().size(); result != stack->end(); ++result) {
    map_tensors(*result, [&](const at::Tensor& tensor) { return views.take(tensor); });
  }
}

}  // namespace

void route_operators() {
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1,
                                     __FILE__, __LINE__);
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (op && (op->hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
               (name.overload_name.empty() && std::ranges::count(kComposite, name.name)))) {
      library->impl(c10::toString(name).c_str(),
                    torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
    }
  }
}

}  // namespace stand_in
