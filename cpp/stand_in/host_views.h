// Lends the device's tensors to a CPU kernel for one call, and takes its results back.
#pragma once

#include "device.h"

namespace stand_in {

// Tensors that are the same, or share a storage, do so on both sides.
class HostViews {
 public:
  explicit HostViews(c10::Device device) : device_(device) {}

  c10::Storage lend(const c10::Storage& own) {
    for (const auto& [device, host] : storages_) {
      if (device.is_alias_of(own)) return host;
    }
    return storages_.emplace_back(own, on_host(own)).second;
  }

  at::Tensor lend(const at::Tensor& own) {
    for (const auto& [device, host] : tensors_) {
      if (device.is_same(own)) return host;
    }
    const bool is_lent = own.defined() && !own.is_cpu();
    return tensors_.emplace_back(own, is_lent ? over(lend(own.storage()), own) : own).second;
  }

  at::Tensor take(const at::Tensor& result) {
    for (const auto& [device, host] : tensors_) {
      if (host.is_same(result)) return device;
    }
    if (!result.defined()) return result;
    TORCH_CHECK_NOT_IMPLEMENTED(result.layout() == at::kStrided && !result.is_nested(),
                                "The stand-in device has dense tensors only.");
    const at::Tensor filled = result._is_zerotensor() ? result.clone() : result;
    return over(take(filled.storage()), filled);
  }

  // The kernel may have resized its arguments, or given them other storages.
  void follow_changes() {
    for (const auto& [device, host] : storages_) {
      if (host.data_ptr().get_context() == nullptr) continue;  // it is still borrowed
      device.set_data_ptr_noswap(on_device(host, device.device()));
      device.set_nbytes(host.nbytes());
    }
    for (const auto& [device, host] : tensors_) {
      if (device.is_same(host)) continue;
      const c10::Storage storage = take(host.storage());
      if (!storage.is_alias_of(device.storage())) {
        device.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
      }
      if (device.sizes() != host.sizes() || device.strides() != host.strides() ||
          device.storage_offset() != host.storage_offset()) {
        copy_layout(host, device);
      }
    }
  }

 private:
  c10::Storage take(const c10::Storage& result) {
    for (const auto& [device, host] : storages_) {
      if (host.is_alias_of(result)) return device;
    }
    const c10::Storage own(c10::Storage::use_byte_size_t(), result.nbytes(),
                           on_device(result, device_), allocator(), true);
    return storages_.emplace_back(own, result).first;
  }

  static void copy_layout(const at::Tensor& from, const at::Tensor& to) {
    to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                    std::optional(from.storage_offset()));
  }

  // A tensor such as `like`, over this storage and on its device.
  static at::Tensor over(c10::Storage storage, const at::Tensor& like) {
    const c10::DispatchKeySet keys(storage.device().is_cpu() ? c10::DispatchKey::CPU
                                                             : c10::DispatchKey::PrivateUse1);
    const at::Tensor made =
        at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, like.dtype());
    copy_layout(like, made);
    made._set_conj(like.is_conj());
    made._set_neg(like.is_neg());
    return made;
  }

  c10::Device device_;
  // Each pair is the device's and the host's.
  c10::SmallVector<std::pair<c10::Storage, c10::Storage>> storages_;
  c10::SmallVector<std::pair<at::Tensor, at::Tensor>> tensors_;
};

}  // namespace stand_in
