// Atomic operations. They are templates, so that a user's own overload, as for a float, wins.
#pragma once

#include <parity/cuda/emulator.h>

#include <type_traits>

namespace parity::emulator {

template <class T, class Update>
T updated(T* address, bool reads, Update update) {
  begin_atomic(address, sizeof(T), reads);
  const T old = *address;
  *address = update(old);
  end_atomic();
  return old;
}

}  // namespace parity::emulator

#define PARITY_ATOMIC(name, reads, expression)                                           \
  template <class T>                                                                     \
  T name(T* address, std::type_identity_t<T> value) {                                    \
    return parity::emulator::updated(address, reads, [&](T old) -> T { return expression; }); \
  }
#define PARITY_ATOMICS(name, reads, expression)  \
  PARITY_ATOMIC(name, reads, expression)         \
  PARITY_ATOMIC(name##_block, reads, expression) \
  PARITY_ATOMIC(name##_system, reads, expression)

PARITY_ATOMICS(atomicAdd, true, old + value)
PARITY_ATOMICS(atomicSub, true, old - value)
PARITY_ATOMICS(atomicExch, false, value)
PARITY_ATOMICS(atomicMin, true, value < old ? value : old)
PARITY_ATOMICS(atomicMax, true, value > old ? value : old)
PARITY_ATOMICS(atomicInc, true, old >= value ? 0 : old + 1)
PARITY_ATOMICS(atomicDec, true, old == 0 || old > value ? value : old - 1)
PARITY_ATOMICS(atomicAnd, true, old & value)
PARITY_ATOMICS(atomicOr, true, old | value)
PARITY_ATOMICS(atomicXor, true, old ^ value)
#undef PARITY_ATOMICS
#undef PARITY_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return parity::emulator::updated(address, true, [&](T old) { return old == expected ? value : old; });
}
