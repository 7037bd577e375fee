#include "device_poison.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <parity/call.h>

namespace parity {
namespace {

// The callbacks are plain function pointers.
uint8_t poison_byte = 0;

struct Allocation : at::ObserverContext {
  size_t bytes_before = 0;  // of the storage that is resized, which keeps them
};

// The other factories, such as `empty_like` and `new_empty`, call these.
bool allocates(std::string_view name) {
  return name == "aten::empty" || name == "aten::empty_strided" || name == "aten::resize_";
}

bool is_dense_on_device(const c10::IValue& value) {
  if (!value.isTensor()) return false;
  const at::Tensor& tensor = value.toTensor();
  return tensor.has_storage() && tensor.device().type() == device().type();
}

std::unique_ptr<at::ObserverContext> before_allocation(const at::RecordFunction& function) {
  if (!allocates(function.name())) return nullptr;
  auto allocation = std::make_unique<Allocation>();
  for (const c10::IValue& input : function.inputs()) {
    if (is_dense_on_device(input)) allocation->bytes_before = input.toTensor().storage().nbytes();
  }
  return allocation;
}

void after_allocation(const at::RecordFunction& function, at::ObserverContext* allocation) {
  if (!allocation || function.outputs().empty()) return;
  if (!is_dense_on_device(function.outputs()[0])) return;
  const c10::Storage& storage = function.outputs()[0].toTensor().storage();
  const auto start = static_cast<int64_t>(static_cast<Allocation*>(allocation)->bytes_before);
  const int64_t count = static_cast<int64_t>(storage.nbytes()) - start;
  if (count <= 0) return;
  const at::DisableRecordFunctionGuard unseen;
  const at::Tensor bytes = at::empty({0}, at::TensorOptions(storage.device()).dtype(at::kByte));
  bytes.set_(storage, start, {count}, {1}).fill_(poison_byte);
  // The stand-in would take the poison for a write.
  if (const auto mark = c10::Dispatcher::singleton().findSchema({"stand_in::mark_unwritten", ""})) {
    mark->typed<void(const at::Tensor&)>().call(bytes);
  }
}

}  // namespace

DevicePoison::DevicePoison(uint8_t byte) {
  poison_byte = byte;
  // Global, since a port may allocate on a thread of its own.
  callback_ = at::addGlobalCallback(at::RecordFunctionCallback(before_allocation, after_allocation)
                                        .needsInputs(true)
                                        .needsOutputs(true)
                                        .scopes({at::RecordScope::FUNCTION}));
}

DevicePoison::~DevicePoison() { at::removeCallback(callback_); }

}  // namespace parity
