/* Shows torch-parity a value of code that does not use libtorch. This header is plain C. */
#ifndef PARITY_TAP_H
#define PARITY_TAP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Null in a program that torch-parity has not loaded. */
__attribute__((weak, visibility("default"))) void parity_tap_sink(const float*, size_t);

#ifdef __cplusplus
}
#endif

static inline void parity_tap(const float* values, size_t count) {
  if (parity_tap_sink) parity_tap_sink(values, count);
}

#endif
