// The device's generators. Under one seed they give other numbers than the CPU's.
#include <ATen/CPUGeneratorImpl.h>

#include "device.h"

namespace stand_in {
namespace {

class GeneratorImpl final : public at::CPUGeneratorImpl {
 public:
  explicit GeneratorImpl(c10::Device device) {
    device_ = device;
    set_current_seed(c10::default_rng_seed_val);
  }
  void set_current_seed(uint64_t seed) override { CPUGeneratorImpl::set_current_seed(~seed); }
  uint64_t current_seed() const override { return ~CPUGeneratorImpl::current_seed(); }

 private:
  GeneratorImpl* clone_impl() const override {
    auto* copy = new GeneratorImpl(device_);
    copy->set_state(*get_state());
    return copy;
  }
};

}  // namespace

at::Generator new_generator(c10::DeviceIndex index) {
  return at::make_generator<GeneratorImpl>(resolved({kType, index}));
}

at::Generator& default_generator(c10::DeviceIndex index) {
  static auto* generators = new at::Generator[kDevices]{new_generator(0), new_generator(1)};
  return generators[resolved({kType, index}).index()];
}

void swap_with_cpu(at::Generator generator) {
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  const at::Tensor of_cpu = cpu.get_state();
  cpu.set_state(generator.get_state());
  generator.set_state(of_cpu);
}

}  // namespace stand_in
