// Adapts the loader of an AOTInductor package.
#pragma once

#include <parity/object.h>

namespace torch::inductor {
class AOTIModelPackageLoader;
}

namespace parity {

template <std::same_as<torch::inductor::AOTIModelPackageLoader> Loader>
struct Adapter<Loader> {
  static void adopt(Subject& subject, Loader& loader) {
    // Its kernels take the addresses of any tensors for their own device's.
    require_device(loader.get_metadata()["AOTI_DEVICE_KEY"], "the AOTInductor package");
    subject.runtime = "AOTInductor";
    subject.is_flat = true;
  }
  static Value call(const Call& call, Loader& loader, const char*) {
    return to_value(loader.run(tensors_of(call)));
  }
};

}  // namespace parity
