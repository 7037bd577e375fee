// The first fault that the kernels of a call have shown. parity/engine/sides/hazards.py reads it.
#pragma once

#include <cstdint>
#include <string>

namespace parity::emulator {

// An instruction under one chain of callers. 0 stands for none.
using Site = uint32_t;
Site site_of(void* instruction);
void* instruction_of(Site site);

struct Hazard {
  const char* kind;
  std::string text;
  Site site, other_site = 0;
};

// Keeps it for Python, and ends the launch or the call of the runtime by an exception to the host.
[[noreturn]] void stop_at(const Hazard& hazard);

// The library that holds the user's kernels, with its constants and its __device__ variables.
struct Image {
  char* start;
  size_t bytes;
};
const Image& own_image();

std::string count_of(size_t count, const char* noun);

}  // namespace parity::emulator
