// CUDA's functions of numbers. A fast one, such as __expf, is as exact as the host's.
#pragma once

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <limits>

#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_INF (double(INFINITY))
#define CUDART_NAN (double(NAN))
#define CUDART_PI_F 3.141592654f
#define CUDART_PI M_PI
#define CUDART_SQRT_HALF_F 0.707106781f
#define CUDART_SQRT_TWO_F 1.414213562f
#define CUDART_L2E_F 1.442695041f
#define CUDART_LN2_F 0.693147181f

// glibc declares these names, and does not export them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf

#ifndef __clang__
#define __builtin_assume(condition) ((void)0)
#endif

#define PARITY_EXTREMES(Result, First, Second)                                  \
  inline Result min(First a, Second b) { return (Result)a < (Result)b ? a : b; }      \
  inline Result max(First a, Second b) { return (Result)a > (Result)b ? a : b; }
#define PARITY_INTEGER_EXTREMES(Signed)                               \
  PARITY_EXTREMES(Signed, Signed, Signed)                             \
  PARITY_EXTREMES(unsigned Signed, unsigned Signed, unsigned Signed)  \
  PARITY_EXTREMES(unsigned Signed, Signed, unsigned Signed)           \
  PARITY_EXTREMES(unsigned Signed, unsigned Signed, Signed)
PARITY_INTEGER_EXTREMES(int)
PARITY_INTEGER_EXTREMES(long)
PARITY_INTEGER_EXTREMES(long long)
#undef PARITY_INTEGER_EXTREMES
#undef PARITY_EXTREMES
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline double min(float a, double b) { return fmin(double(a), b); }
inline double max(float a, double b) { return fmax(double(a), b); }
inline double min(double a, float b) { return fmin(a, double(b)); }
inline double max(double a, float b) { return fmax(a, double(b)); }
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }

namespace parity::emulator {

// By halving, which is slow and needs no table.
inline double inverse_erfc(long double value) {
  if (!(value > 0 && value < 2)) return value == 0 ? INFINITY : value == 2 ? -INFINITY : NAN;
  long double low = -30, high = 30;
  for (int step = 0; step < 80 && value != 1; ++step) {
    (erfcl((low + high) / 2) > value ? low : high) = (low + high) / 2;
  }
  return (low + high) / 2;
}

}  // namespace parity::emulator

// Templates, since a newer glibc has some of them.
#define PARITY_FUNCTION(name, expression)                                  \
  template <int = 0> double name(double x) { return expression; }          \
  template <int = 0> float name(float x) { return name(double(x)); }       \
  template <int = 0> float name##f(float x) { return name(double(x)); }
PARITY_FUNCTION(rsqrt, 1 / sqrt(x))
PARITY_FUNCTION(rcbrt, 1 / cbrt(x))
PARITY_FUNCTION(sinpi, sin(M_PI * remainder(x, 2.0)))
PARITY_FUNCTION(cospi, cos(M_PI * remainder(x, 2.0)))
PARITY_FUNCTION(normcdf, erfc(-x * M_SQRT1_2) / 2)
PARITY_FUNCTION(erfcx, double(expl((long double)x * x) * erfcl(x)))
PARITY_FUNCTION(erfcinv, parity::emulator::inverse_erfc(x))
PARITY_FUNCTION(erfinv, parity::emulator::inverse_erfc(1.0L - x))
PARITY_FUNCTION(normcdfinv, -M_SQRT2 * erfcinv(2 * x))
#undef PARITY_FUNCTION

template <class T> void sincospi(double x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
template <int = 0> void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }
inline float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
inline float norm3df(float x, float y, float z) { return hypotf(hypotf(x, y), z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }

inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline double __drcp_rn(double x) { return 1 / x; }
inline double __dsqrt_rn(double x) { return sqrt(x); }

namespace parity::emulator {

// A GPU's conversion saturates, and turns NaN into 0.
template <class Integer>
Integer saturated(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (whole != whole) return 0;
  return whole <= Limits::min() ? Limits::min() : whole >= Limits::max() ? Limits::max() : Integer(whole);
}

}  // namespace parity::emulator

#define PARITY_CONVERSIONS(Float, name, Integer)                                                             \
  inline Integer __##Float##2##name##_rn(Float x) { return parity::emulator::saturated<Integer>(rint(x)); }  \
  inline Integer __##Float##2##name##_rz(Float x) { return parity::emulator::saturated<Integer>(trunc(x)); } \
  inline Integer __##Float##2##name##_rd(Float x) { return parity::emulator::saturated<Integer>(floor(x)); } \
  inline Integer __##Float##2##name##_ru(Float x) { return parity::emulator::saturated<Integer>(ceil(x)); }  \
  inline Float __##name##2##Float##_rn(Integer x) { return x; }
PARITY_CONVERSIONS(float, int, int)
PARITY_CONVERSIONS(float, uint, unsigned)
PARITY_CONVERSIONS(float, ll, long long)
PARITY_CONVERSIONS(double, int, int)
PARITY_CONVERSIONS(double, ll, long long)
#undef PARITY_CONVERSIONS
inline float __double2float_rn(double x) { return x; }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __mul24(int a, int b) { return unsigned(a << 8 >> 8) * unsigned(b << 8 >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return int64_t{a} * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned chosen = 0;
  for (int byte = 0; byte < 4; ++byte) {
    chosen |= unsigned((uint64_t{high} << 32 | low) >> 8 * (choices >> 4 * byte & 7) & 0xff) << 8 * byte;
  }
  return chosen;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (uint64_t{high} << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (uint64_t{high} << 32 | low) >> by % 32;
}
inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

// Their hints are for caches, of which the stand-in has none.
template <class T> T __ldg(const T* from) { return *from; }
template <class T> T __ldca(const T* from) { return *from; }
template <class T> T __ldcg(const T* from) { return *from; }
template <class T> T __ldcs(const T* from) { return *from; }
template <class T> void __stcg(T* to, std::type_identity_t<T> value) { *to = value; }
template <class T> void __stcs(T* to, std::type_identity_t<T> value) { *to = value; }
template <class T> void __stwb(T* to, std::type_identity_t<T> value) { *to = value; }
