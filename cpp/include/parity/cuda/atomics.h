// Atomic operations. They are templates, so that a user's own overload, as for a float, wins.
#pragma once

#include <parity/cuda/emulator.h>

#include <type_traits>

namespace parity::emulator {

template <class T, class Update>
T updated(T* address, Atomic kind, bool is_of_one_block, Update update) {
  begin_atomic(address, sizeof(T), kind, is_of_one_block);
  const T old = *address;
  *address = update(old);
  end_atomic();
  return old;
}

}  // namespace parity::emulator

#define PARITY_ATOMIC(name, kind, is_of_one_block, expression) \
  template <class T>                                           \
  T name(T* address, std::type_identity_t<T> value) {          \
    using namespace parity::emulator;                          \
    return updated(address, Atomic::kind, is_of_one_block,     \
                   [&](T old) -> T { return expression; });    \
  }
#define PARITY_ATOMICS(name, kind, expression)        \
  PARITY_ATOMIC(name, kind, false, expression)        \
  PARITY_ATOMIC(name##_block, kind, true, expression) \
  PARITY_ATOMIC(name##_system, kind, false, expression)

PARITY_ATOMICS(atomicAdd, kUpdates, old + value)
PARITY_ATOMICS(atomicSub, kUpdates, old - value)
PARITY_ATOMICS(atomicExch, kReplaces, value)
PARITY_ATOMICS(atomicMin, kChecks, value < old ? value : old)
PARITY_ATOMICS(atomicMax, kChecks, value > old ? value : old)
PARITY_ATOMICS(atomicInc, kUpdates, old >= value ? 0 : old + 1)
PARITY_ATOMICS(atomicDec, kUpdates, old == 0 || old > value ? value : old - 1)
PARITY_ATOMICS(atomicAnd, kChecks, old& value)
PARITY_ATOMICS(atomicOr, kChecks, old | value)
PARITY_ATOMICS(atomicXor, kUpdates, old ^ value)
#undef PARITY_ATOMICS
#undef PARITY_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  using namespace parity::emulator;
  return updated(address, Atomic::kChecks, false,
                 [&](T old) { return old == expected ? value : old; });
}
