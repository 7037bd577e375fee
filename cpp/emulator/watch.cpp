#include "watch.h"

#include <dlfcn.h>

#include <cstring>

#include "fibers.h"

namespace parity::emulator {
namespace {

// A pointer that a kernel is given may lie a little outside its tensor, as for a padding.
constexpr size_t kPointerMargin = 1 << 16;
// An access that is farther than this from all memory may belong to any of it.
constexpr size_t kNear = 1 << 12;
constexpr size_t kNullPage = 1 << 20;
// A thread that reads one address so often in a row waits for another thread to change it.
constexpr size_t kMostRepeats = 1 << 22;

uintptr_t word_at(const char* address) {
  uintptr_t word;
  __builtin_memcpy(&word, address, sizeof word);
  return word;
}

void set_word(char* address, uintptr_t word) { __builtin_memcpy(address, &word, sizeof word); }

// It spares most numbers the search among the allocations.
bool may_be_on_device(uintptr_t word) { return word + driver().shift < driver().shift - kNullPage; }

bool is_unwritten(const Allocation& memory, size_t offset, size_t size) {
  if (memory.unwritten.empty()) return false;
  // The padding of a struct is copied with it, and is never written.
  for (size_t at = offset; at < offset + size; ++at) {
    if (!memory.unwritten[at]) return false;
  }
  return true;
}

size_t distance(const Allocation& memory, const char* address) {
  if (address < memory.start) return memory.start - address;
  return std::max<ptrdiff_t>(address - memory.start - memory.bytes, 0);
}

void make_new(Allocation& shared) {
  std::memset(shared.start, 0xff, shared.bytes);
  shared.mark(0, shared.bytes, true);
}

}  // namespace

Watch::Watch(Launch& launch) : launch_(launch), image_{own_image().start, own_image().bytes} {
  recent_.push_back(&regions_.emplace_back(Region::kImage, image_, "a __device__ variable"));
}

Watch::~Watch() {
  for (const auto& [address, word] : patched_) {
    if (word_at(address) == word + driver().shift) set_word(address, word);
  }
}

void Watch::take_pointers(char* bytes, size_t size) {
  for (char* at = bytes; at + sizeof(void*) <= bytes + size; at += sizeof(void*)) {
    const uintptr_t word = word_at(at);
    const bool is_of_device = may_be_on_device(word);
    const uintptr_t usable = is_of_device ? word + driver().shift : word;
    if (usable < kNullPage) continue;
    Allocation* found =
        driver().find(reinterpret_cast<void*>(usable), is_of_device ? kPointerMargin : 0);
    if (!found) {
      foreign_.insert(word);
      continue;
    }
    if (is_of_device) set_word(at, usable);
    if (std::ranges::any_of(regions_, [&](const Region& known) { return &known.memory == found; }))
      continue;
    const std::string name = "a tensor of " + count_of(found->bytes, "byte");
    recent_.push_back(&regions_.emplace_back(Region::kGlobal, *found, name));
  }
}

// A table of pointers holds the device's addresses again once the launch has ended.
void Watch::follow_pointers(char* address, size_t size) {
  for (char* at = address; at + sizeof(void*) <= address + size; at += sizeof(void*)) {
    const uintptr_t word = word_at(at);
    if (!may_be_on_device(word)) continue;
    take_pointers(at, sizeof word);
    if (word_at(at) != word) patched_.emplace_back(at, word);
  }
}

void Watch::start_block() {
  for (Region& region : regions_) {
    if (region.kind != Region::kShared) continue;
    region.history.clear();
    make_new(region.memory);
  }
}

Watch::Region& Watch::add_shared(SharedArray& array) {
  std::string name = "the dynamic shared memory";
  if (array.name.empty()) {
    array.memory = {array.memory.start, launch_.dynamic_shared};
  } else {
    name = "the shared array `" + array.name + "`";
    static_shared_ += array.memory.bytes;
    const std::string reason = reason_to_refuse_shared(launch_, static_shared_);
    if (!reason.empty()) refuse_launch(launch_, reason);
  }
  make_new(array.memory);
  name += " of " + count_of(array.memory.bytes, "byte");
  return *recent_.emplace_back(&regions_.emplace_back(Region::kShared, array.memory, name));
}

// Null for the constants of another library.
Watch::Region* Watch::region_of(const char* address, size_t size, Access::Kind kind, Site site) {
  for (size_t index = 0; index < recent_.size(); ++index) {
    Region* region = recent_[index];
    if (!region->holds(address, size)) continue;
    if (index > 3) std::swap(recent_[index], recent_[index / 2]);
    return region;
  }
  SharedArray* array = shared_array_around(address);
  const auto is_of_array = [&](const Region& known) { return &known.memory == &array->memory; };
  if (array && std::ranges::none_of(regions_, is_of_array)) {
    if (Region& added = add_shared(*array); added.holds(address, size)) return &added;
  }
  Dl_info library;
  if (kind == Access::kRead && dladdr(address, &library)) return nullptr;
  stop_outside(address, size, {launch_.running, launch_.now, site, kind});
}

std::string Watch::action_of(const Access& access) const {
  constexpr const char* kVerbs[] = {" reads", " atomically changes", " writes"};
  return launch_.name_of(access.thread) + kVerbs[access.kind];
}

void Watch::stop_outside(const char* address, size_t size, const Access& access) const {
  end_block();  // an index that was never written explains it
  const auto number = reinterpret_cast<uintptr_t>(address);
  const Region* nearest = nullptr;
  size_t least = SIZE_MAX;
  for (const Region& region : regions_) {
    const size_t apart = distance(region.memory, address);
    if (region.kind != Region::kImage && apart < least) nearest = &region, least = apart;
  }
  const auto after = foreign_.upper_bound(number);
  const bool is_foreign = after != foreign_.begin() && number - *std::prev(after) <= least;
  std::string where = "the host's memory";
  if (number < kNullPage) {
    where = "through a null pointer, as that of an empty tensor is";
  } else if (may_be_on_device(number)) {
    where = "device memory that has been freed";
  } else if (nearest && !is_foreign && least > kNear) {
    where = "far outside the memory that the kernel was given";
  } else if (nearest && !is_foreign) {
    where = where_outside(nearest->memory, address, size) + " " + nearest->name;
  }
  stop_at({"outside", action_of(access) + " " + where, access.site});
}

void Watch::stop_at_race(const Race& race) const {
  const size_t count = launch_.threads.size();
  const uint32_t first = race.earlier.thread, second = race.later.thread;
  const char* gap = "with no barrier between";
  if (first / count != second / count) {
    gap = "and nothing orders two blocks";
  } else if (first % count / kLanes == second % count / kLanes) {
    gap = "with no barrier between. The threads of a warp do not run in lockstep";
  }
  const std::string place =
      race.region->kind == Region::kImage ? "" : "byte " + std::to_string(race.offset) + " of ";
  stop_at({"race",
           "a race on " + place + race.region->name + ": " + action_of(race.earlier) + " it and " +
               action_of(race.later) + " it, " + gap,
           race.earlier.site, race.later.site});
}

// A loop around atomicCAS starts with a plain read, whose value the atomic operation then checks.
bool Watch::is_peek(const Access& read, const Access& other) const {
  return read.kind == Access::kRead && other.kind == Access::kAtomic &&
         peeks_.contains(instruction_of(read.site));
}

void Watch::check_races(Region& region, size_t offset, size_t size, const Access& access) {
  for (size_t at = offset, end = offset + size, grain; at < end;) {
    const size_t in_page = std::min(end - at, History::kPageBytes - at % History::kPageBytes);
    for (Cell& cell : region.history.cells_of(at, in_page, grain)) {
      const Access rival = cell.add(launch_, access);
      if (rival.time && !is_peek(rival, access) && !is_peek(access, rival)) {
        const Race race{&region, at, grain, rival, access};
        if (access.kind != Access::kWrite) stop_at_race(race);
        suspects_.push_back({race, {region.memory.start + at, grain}});
      }
      at += grain;
    }
  }
}

void Watch::judge_suspects() {
  for (const auto& [race, before] : suspects_) {
    if (std::memcmp(race.region->memory.start + race.offset, before.data(), race.size))
      stop_at_race(race);
  }
  suspects_.clear();
}

void Watch::pause() {
  judge_suspects();
  last_address_ = nullptr;
  std::fill_n(last_reads_, std::min(std::exchange(reads_, 0), std::size(last_reads_)),
              std::pair(nullptr, nullptr));
}

void Watch::count_repeats(const void* address, Site site) {
  repeats_ = address == last_address_ ? repeats_ + 1 : 0;
  last_address_ = address;
  if (repeats_ > kMostRepeats)
    stop_at({"unsupported", "a loop in which a thread waits for another", site});
}

void Watch::check(const void* address, size_t size, Access::Kind kind, bool reads,
                  void* instruction) {
  // The value of a write is there by the time of the next, since a hook comes before its access.
  if (kind != Access::kRead) judge_suspects();
  const Site site = site_of(instruction);
  const auto* start = static_cast<const char*>(address);
  Region* region = region_of(start, size, kind, site);
  if (!region) return;
  const size_t offset = start - region->memory.start;
  const Access access{launch_.running, launch_.now, site, kind};
  if (kind == Access::kRead && size % sizeof(void*) == 0)
    follow_pointers(const_cast<char*>(start), size);
  // The host cannot take the address of a __device__ variable, so this is one of its own.
  if (region->kind == Region::kImage && foreign_.contains(reinterpret_cast<uintptr_t>(address))) {
    stop_outside(start, size, access);
  }
  // Such a read is mostly of the name of a shared array, or of a constant.
  if (region->kind != Region::kImage || kind != Access::kRead || size < sizeof(void*)) {
    count_repeats(address, site);
  }
  if (kind == Access::kRead)
    last_reads_[reads_++ % std::size(last_reads_)] = {address, instruction};
  check_races(*region, offset, size, access);
  if (reads && is_unwritten(region->memory, offset, size) && !unwritten_read_) {
    unwritten_read_ = {region, offset, size, access};
  }
  if (kind != Access::kRead) region->memory.mark(offset, offset + size, false);
}

void Watch::on_read(const void* address, size_t size, void* instruction) {
  if (is_on_a_fiber(address) || is_in_atomic_ || !size) return;
  const Unwatched unwatched;
  check(address, size, Access::kRead, true, instruction);
}

void Watch::on_write(const void* address, size_t size, void* instruction) {
  if (is_on_a_fiber(address) || is_in_atomic_ || !size || std::exchange(is_binding_, false)) return;
  const Unwatched unwatched;
  check(address, size, Access::kWrite, false, instruction);
}

void Watch::begin_atomic(void* address, size_t size, Atomic kind, bool is_of_one_block,
                         void* instruction) {
  for (const auto& [read, its_instruction] : last_reads_) {
    if (kind == Atomic::kChecks && read == address) peeks_.insert(its_instruction);
  }
  launch_.has_used_an_atomic = launch_.thread().has_used_an_atomic = true;
  if (!is_on_a_fiber(address)) {
    check(address, size, Access::kAtomic, kind != Atomic::kReplaces, instruction);
    if (is_of_one_block) check_scope(address, site_of(instruction));
  }
  is_in_atomic_ = true;
}

void Watch::check_scope(const void* address, Site site) {
  const Access own{launch_.running, launch_.now, site, Access::kAtomic};
  const Access& first = block_atomics_.try_emplace(address, own).first->second;
  if (first.thread >= launch_.first_thread || shared_array_around(address)) return;
  stop_at({"race",
           "a race: " + action_of(first) + " an address, and so does " +
               launch_.name_of(own.thread) + ", by an operation that is atomic within a block only",
           first.site, site});
}

void Watch::end_block() const {
  if (!unwritten_read_) return;
  const auto& [region, offset, size, read] = *unwritten_read_;
  stop_at({"unwritten",
           action_of(read) + " " + count_of(size, "byte") + " at byte " + std::to_string(offset) +
               " of " + region->name + ", which nothing has written",
           read.site});
}

void begin_atomic(void* address, size_t size, Atomic kind, bool is_of_one_block) {
  const Unwatched unwatched;
  if (ongoing)
    current_watch().begin_atomic(address, size, kind, is_of_one_block, __builtin_return_address(0));
}

void end_atomic() {
  if (ongoing) current_watch().end_atomic();
}

}  // namespace parity::emulator

// -fsanitize=alignment calls this for an address that does not suit its type.
struct TypeMismatch {
  const char* file;
  uint32_t line, column;
  const void* type;
  unsigned char log_alignment;
};

extern "C" void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, uintptr_t address) {
  using namespace parity::emulator;
  const size_t alignment = size_t{1} << mismatch->log_alignment;
  // A GPU keeps a local array in registers, where it has no address.
  if (!parity::tracer::watcher || address % alignment == 0 || is_on_a_fiber((void*)address)) return;
  const Unwatched unwatched;
  stop_at({"misaligned",
           ongoing->name_of(ongoing->running) + " makes an access that must be aligned to " +
               count_of(alignment, "byte") + ", at an address that is off by " +
               std::to_string(address % alignment),
           site_of(__builtin_return_address(0))});
}
