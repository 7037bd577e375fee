// What a step needs on a device that is not the CPU.
#pragma once

#include <c10/core/Device.h>

namespace parity {

void run_on(c10::Device device);
void seed_generators(uint64_t seed);

// A launch that fails throws nothing, and torch would report it at its own next launch.
void throw_if_a_launch_failed();

}  // namespace parity
