// The operators that torch calls on an accelerator only, or that go another way there.
#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "device.h"

namespace stand_in {
namespace {

using at::Tensor;
using Bias = const std::optional<Tensor>&;

Tensor biased(const Tensor& gates, Bias bias) {
  return bias && bias->defined() ? gates + *bias : gates;
}

// The last result of each cell is a workspace, which only a fused backward pass would read.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& input, const Tensor& hidden,
                                             const Tensor& cell, Bias input_bias,
                                             Bias hidden_bias) {
  TORCH_CHECK(input.sizes() == hidden.sizes() && input.numel() == 4 * cell.numel(),
              "The gates do not fit the state.");
  const auto gates = (biased(input, input_bias) + biased(hidden, hidden_bias)).chunk(4, 1);
  const Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, input};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& input, const Tensor& hidden, const Tensor& state,
                                    Bias input_bias, Bias hidden_bias) {
  TORCH_CHECK(input.sizes() == hidden.sizes() && input.numel() == 3 * state.numel(),
              "The gates do not fit the state.");
  const auto of_input = biased(input, input_bias).chunk(3, 1);
  const auto of_hidden = biased(hidden, hidden_bias).chunk(3, 1);
  const Tensor reset = (of_input[0] + of_hidden[0]).sigmoid();
  const Tensor update = (of_input[1] + of_hidden[1]).sigmoid();
  const Tensor fresh = (of_input[2] + reset * of_hidden[2]).tanh();
  return {fresh + update * (state - fresh), input};
}

// cuDNN keeps nothing for a backward pass unless the layer is in training mode.
void recur_as_cudnn(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto arguments = torch::jit::last(*stack, schema.arguments().size());
  const bool is_training = arguments[*schema.argumentIndexWithName("train")].toBool();
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  if (is_training || !at::globalContext().userEnabledCuDNN()) return;
  for (const c10::IValue& result : torch::jit::last(*stack, schema.returns().size())) {
    if (!result.toTensor().requires_grad()) continue;
    result.toTensor().register_hook([](const Tensor&) {
      TORCH_CHECK(false, "cudnn RNN backward can only be called in training mode");
    });
  }
}

torch::Library& library_of(c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, "aten", key, __FILE__, __LINE__);
}

constexpr c10::DispatchKey kKeys[] = {c10::DispatchKey::PrivateUse1,
                                      c10::DispatchKey::AutogradPrivateUse1};

}  // namespace

void register_special_operators() {
  for (const auto key : kKeys) {
    library_of(key).impl("_thnn_fused_lstm_cell", lstm_cell).impl("_thnn_fused_gru_cell", gru_cell);
  }
  for (const std::string name : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
    for (const char* overload : {".input", ".data"}) {
      library_of(c10::DispatchKey::AutogradPrivateUse1)
          .impl((name + overload).c_str(),
                torch::CppFunction::makeFromBoxedFunction<&recur_as_cudnn>());
    }
  }
  // TransformerEncoder asks this before it turns a padded batch into a nested tensor.
  library_of(c10::DispatchKey::AutogradPrivateUse1)
      .impl("_nested_tensor_from_mask_left_aligned", [](const Tensor&, const Tensor&) { return false; });
}

// Lets set_data, and so libtorch's Module::to, move a tensor between the CPU and the device, as it
// can with CUDA. A plug-in device has to ask for that.
extern "C" void stand_in_allow_set_data() {
  for (const auto key : kKeys) {
    library_of(key).impl("_has_compatible_shallow_copy_type", [](const Tensor& self, const Tensor& from) {
      return self.layout() == from.layout() && !self.is_meta() && !from.is_meta();
    });
  }
}

}  // namespace stand_in
