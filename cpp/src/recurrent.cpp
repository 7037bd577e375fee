#include "recurrent.h"

#include <ATen/Context.h>

namespace parity {
namespace {

// It lasts as long as the operator's call, even if that throws.
struct WithoutCudnn : at::ObserverContext {
  WithoutCudnn() { at::globalContext().setUserEnabledCuDNN(false); }
  ~WithoutCudnn() override { at::globalContext().setUserEnabledCuDNN(was_enabled); }
  const bool was_enabled = at::globalContext().userEnabledCuDNN();
};

std::unique_ptr<at::ObserverContext> before_recurrence(const at::RecordFunction& function) {
  const std::string_view name = function.name();
  const bool is_recurrent = name == "aten::lstm" || name == "aten::gru" ||
                            name == "aten::rnn_tanh" || name == "aten::rnn_relu";
  return is_recurrent ? std::make_unique<WithoutCudnn>() : nullptr;
}

}  // namespace

NativeRecurrence::NativeRecurrence()
    : callback_(at::addGlobalCallback(
          at::RecordFunctionCallback(before_recurrence).scopes({at::RecordScope::FUNCTION}))) {}

NativeRecurrence::~NativeRecurrence() { at::removeCallback(callback_); }

}  // namespace parity
