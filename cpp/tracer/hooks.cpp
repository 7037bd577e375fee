// Stands in for ThreadSanitizer's library, whose functions -fsanitize=thread makes the code call.
#include <cstdint>
#include <cstring>

#include "events.h"

using namespace parity::tracer;

#define CALLER __builtin_return_address(0)

namespace {

void read_at(const void* address, size_t size, void* instruction) {
  if (watcher) watcher->on_read(address, size, instruction);
  on_read(address, size);
}

void write_at(const void* address, size_t size, void* instruction) {
  if (watcher) watcher->on_write(address, size, instruction);
  on_write(address, size, instruction);
}

// Of memcpy and the like, whose values are not kept.
void move_at(const void* to, const void* from, size_t size, void* instruction) {
  settle();
  if (watcher && from) watcher->on_read(from, size, instruction);
  if (watcher) watcher->on_write(to, size, instruction);
}

}  // namespace

#define ACCESS(kind, size)                                                       \
  void __tsan_##kind##read##size(void* address) { read_at(address, size, CALLER); } \
  void __tsan_##kind##write##size(void* address) { write_at(address, size, CALLER); }
#define ACCESSES(size) ACCESS(, size) ACCESS(unaligned_, size)

#define UPDATE(bits, name, builtin)                                                            \
  int##bits##_t __tsan_atomic##bits##_##name(int##bits##_t* address, int##bits##_t value, int) { \
    return settle(), builtin(address, value, __ATOMIC_SEQ_CST);                                \
  }
#define EXCHANGE(bits, strength)                                                           \
  int __tsan_atomic##bits##_compare_exchange_##strength(                                   \
      int##bits##_t* address, int##bits##_t* expected, int##bits##_t value, int, int) {    \
    return settle(), __atomic_compare_exchange_n(address, expected, value, false,          \
                                                 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);      \
  }
#define ATOMICS(bits)                                                                      \
  int##bits##_t __tsan_atomic##bits##_load(const int##bits##_t* address, int) {            \
    return settle(), __atomic_load_n(address, __ATOMIC_SEQ_CST);                           \
  }                                                                                        \
  void __tsan_atomic##bits##_store(int##bits##_t* address, int##bits##_t value, int) {     \
    settle(), __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                          \
  }                                                                                        \
  int##bits##_t __tsan_atomic##bits##_compare_exchange_val(                                \
      int##bits##_t* address, int##bits##_t expected, int##bits##_t value, int, int) {     \
    return settle(), __sync_val_compare_and_swap(address, expected, value);                \
  }                                                                                        \
  EXCHANGE(bits, strong)                                                                   \
  EXCHANGE(bits, weak)                                                                     \
  UPDATE(bits, exchange, __atomic_exchange_n)                                              \
  UPDATE(bits, fetch_add, __atomic_fetch_add)                                              \
  UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                              \
  UPDATE(bits, fetch_and, __atomic_fetch_and)                                              \
  UPDATE(bits, fetch_or, __atomic_fetch_or)                                                \
  UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                              \
  UPDATE(bits, fetch_nand, __atomic_fetch_nand)

// The linker's --wrap sends these calls here. parity/build/compiler/tracing.py lists them too.
#define WRAPPED(result, name, parameters, arguments) \
  result __real_##name parameters;                   \
  result __wrap_##name parameters { return settle(), __real_##name arguments; }
// clang calls the hook of that name instead.
#define MOVE(name, Second, source)                             \
  void* __real_##name(void*, Second, size_t);                  \
  void* __wrap_##name(void* to, Second second, size_t size) {  \
    move_at(to, source, size, CALLER);                         \
    return __real_##name(to, second, size);                    \
  }                                                            \
  void* __tsan_##name(void*, Second, size_t) __attribute__((alias("__wrap_" #name)));

extern "C" {

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)

void __tsan_init() {}
void __tsan_func_entry(void* from) { on_call(from); }
void __tsan_func_exit() { on_return(); }
void __tsan_read_range(void* address, size_t size) { read_at(address, size, CALLER); }
void __tsan_write_range(void* address, size_t size) { write_at(address, size, CALLER); }
void __tsan_vptr_read(void*) { settle(); }
void __tsan_vptr_update(void*, void*) { settle(); }
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

WRAPPED(void, free, (void* memory), (memory))
WRAPPED(void*, realloc, (void* memory, size_t size), (memory, size))
MOVE(memcpy, const void*, second)
MOVE(memmove, const void*, second)
MOVE(memset, int, nullptr)
}
