#include "hazards.h"

#include <link.h>
#include <parity/cuda/emulator.h>

#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "../core/hazard.h"
#include "../tracer/events.h"
#include "block.h"

namespace parity::emulator {
namespace {

std::vector<std::vector<void*>> stacks(1);  // by site, each with its innermost address first
std::unordered_map<uint64_t, Site> sites;   // by the hash of that stack
std::string report;

std::string offsets_of(Site site) {
  std::string offsets;
  for (void* address : stacks[site]) {
    // A return address lies just past its call.
    const size_t offset = static_cast<char*>(address) - 1 - own_image().start;
    if (offset < own_image().bytes) offsets += std::to_string(offset) + " ";
  }
  return offsets;
}

int find_own_image(dl_phdr_info* library, size_t, void* found) {
  size_t bytes = 0;
  for (int index = 0; index < library->dlpi_phnum; ++index) {
    const auto& segment = library->dlpi_phdr[index];
    if (segment.p_type == PT_LOAD) bytes = segment.p_vaddr + segment.p_memsz;
  }
  *static_cast<Image*>(found) = {reinterpret_cast<char*>(library->dlpi_addr), bytes};
  return reinterpret_cast<uintptr_t>(&report) - library->dlpi_addr < bytes;
}

}  // namespace

const Image& own_image() {
  static Image image;
  if (!image.bytes) dl_iterate_phdr(find_own_image, &image);
  return image;
}

Site site_of(void* instruction) {
  const tracer::Calls& calls = tracer::current_calls();
  const uint64_t hash = calls.hashes[calls.kept()] ^ reinterpret_cast<uintptr_t>(instruction);
  // Nearly every access of a kernel asks, and a small table in front answers twice as fast.
  static std::pair<uint64_t, Site> recent[1024];
  auto& [recent_hash, site] = recent[hash % std::size(recent)];
  if (recent_hash == hash) return site;
  const auto [found, is_new] = sites.try_emplace(hash, stacks.size());
  if (is_new) {
    std::vector<void*>& stack = stacks.emplace_back(1, instruction);
    for (size_t level = calls.kept(); level--;) stack.push_back(calls.returns[level]);
  }
  recent_hash = hash;
  return site = found->second;
}

void* instruction_of(Site site) { return stacks[site].front(); }

std::string count_of(size_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

void stop_at(const Hazard& hazard) {
  tracer::watcher = nullptr;
  if (report.empty()) {
    report = std::string(hazard.kind) + "\n" + hazard.text + "\n" + offsets_of(hazard.site) + "\n" +
             offsets_of(hazard.other_site);
  }
  end_launch(std::make_exception_ptr(std::runtime_error("CUDA error: " + hazard.text)));
}

void refuse(const char* what) {
  const Unwatched unwatched;
  stop_at({"unsupported", what, site_of(__builtin_return_address(0))});
}

}  // namespace parity::emulator

extern "C" const char* parity_take_hazard() {
  static std::string taken;
  taken = std::exchange(parity::emulator::report, {});
  return taken.c_str();
}
