// Keeps the blocks that have run and the integers that were compared, for -fsanitize-coverage.
// It calls no inline function of the standard library, for which the linker may pick a traced copy.
#include "../core/reach.h"

#include <dlfcn.h>

namespace parity::tracer {
namespace {

constexpr size_t kSlots = 1 << 17, kMostPoints = kSlots / 2;
constexpr uint64_t kMostCases = 32;  // of one switch

Point slots[kSlots];
size_t taken[kMostPoints], point_count;
int64_t blocks_run;
bool has_overflowed, is_following = true;

void visit(void* from, int64_t variant, Point::Kind kind, int64_t left, int64_t right) {
  if (!is_following) return;
  const auto instruction = reinterpret_cast<uintptr_t>(from);
  for (size_t at = (instruction + variant) * 0x9e3779b97f4a7c15 >> 47;; at = (at + 1) % kSlots) {
    Point& point = slots[at];
    if (point.instruction == instruction && point.variant == variant) {
      point.last[0] = left, point.last[1] = right;
      return;
    }
    if (point.instruction) continue;
    if (point_count >= kMostPoints) {
      has_overflowed = true;
      return;
    }
    // The user's code may start threads of its own.
    if (!__sync_bool_compare_and_swap(&point.instruction, 0, instruction)) continue;
    point = {instruction, variant, kind, {left, right}, {left, right}};
    taken[__sync_fetch_and_add(&point_count, 1) % kMostPoints] = at;
    return;
  }
}

}  // namespace

#define COMPARISONS(bytes, Integer)                                                          \
  void __sanitizer_cov_trace_cmp##bytes(Integer left, Integer right) {                       \
    visit(__builtin_return_address(0), 0, Point::kComparison, left, right);                  \
  }                                                                                          \
  void __sanitizer_cov_trace_const_cmp##bytes(Integer constant, Integer value) {             \
    visit(__builtin_return_address(0), 0, Point::kComparisonWithConstant, constant, value);  \
  }

extern "C" {

void __sanitizer_cov_trace_pc() {
  blocks_run += is_following;
  visit(__builtin_return_address(0), 0, Point::kBlock, 0, 0);
}

COMPARISONS(2, int16_t) COMPARISONS(4, int32_t) COMPARISONS(8, int64_t)

// No size is a byte or a float.
void __sanitizer_cov_trace_cmp1(int8_t, int8_t) {}
void __sanitizer_cov_trace_const_cmp1(int8_t, int8_t) {}
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}

// `cases` holds their number, the width of the value, and then the constants.
void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t* cases) {
  for (uint64_t index = 0; index < cases[0] && index < kMostCases; ++index) {
    visit(__builtin_return_address(0), index, Point::kComparisonWithConstant, cases[2 + index],
          value);
  }
}

void parity_follow(bool follows) { is_following = follows; }

int64_t parity_blocks_run() { return has_overflowed ? -1 : blocks_run; }

const Point* parity_take_points(size_t* count) {
  static Point handed_over[kMostPoints];
  Dl_info own;
  dladdr(slots, &own);
  *count = point_count < kMostPoints ? point_count : kMostPoints;
  for (size_t index = 0; index < *count; ++index) {
    handed_over[index] = slots[taken[index]];
    handed_over[index].instruction -= reinterpret_cast<uintptr_t>(own.dli_fbase);
    slots[taken[index]] = {};
  }
  point_count = blocks_run = has_overflowed = 0;
  return handed_over;
}
}

}  // namespace parity::tracer
