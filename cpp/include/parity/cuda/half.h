// __half and __nv_bfloat16, their pairs, and the functions of all four.
#pragma once

#include <math.h>
#include <parity/cuda/runtime.h>

namespace parity::emulator {

// torch's Half and BFloat16, which CUDA's types convert to and from.
template <class T>
concept OfTorch = requires { T::from_bits(); } && sizeof(T) == 2;

template <int kExponentBits>
struct Narrow {
  uint16_t bits;

  Narrow() = default;
  template <class T>
    requires std::is_arithmetic_v<T> || OfTorch<T>
  Narrow(T value) : bits(narrowed(double(value), kExponentBits)) {}
  operator float() const { return widened(bits, kExponentBits); }
  template <OfTorch T>
  operator T() const {
    return T(widened(bits, kExponentBits));
  }
};

template <class T>
struct alignas(4) Pair {
  T x, y;
};

}  // namespace parity::emulator

using __half = parity::emulator::Narrow<5>;
using __nv_bfloat16 = parity::emulator::Narrow<8>;
using __half2 = parity::emulator::Pair<__half>;
using __nv_bfloat162 = parity::emulator::Pair<__nv_bfloat16>;
using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define PARITY_ARITHMETIC(T, T2, name, sign)                                                  \
  inline T __h##name(T a, T b) { return double(float(a)) sign double(float(b)); }             \
  inline T2 __h##name##2(T2 a, T2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }   \
  template <class U> requires std::is_same_v<U, T>                                            \
  T operator sign(U a, U b) { return __h##name(a, b); }                                       \
  inline T2 operator sign(T2 a, T2 b) { return __h##name##2(a, b); }                          \
  inline T& operator sign##=(T& a, T b) { return a = __h##name(a, b); }                       \
  inline T2& operator sign##=(T2& a, T2 b) { return a = __h##name##2(a, b); }

#define PARITY_FUNCTION(T, T2, of_one, of_two, expression)              \
  inline T of_one(T value) { const float x = value; return expression; } \
  inline T2 of_two(T2 pair) { return {of_one(pair.x), of_one(pair.y)}; }

#define PARITY_COMPARISON(T, name, sign)                               \
  inline bool __h##name(T a, T b) { return float(a) sign float(b); }   \
  inline parity::emulator::Pair<T> __h##name##2(parity::emulator::Pair<T> a, parity::emulator::Pair<T> b) { \
    return {__h##name(a.x, b.x), __h##name(a.y, b.y)};                 \
  }

#define PARITY_NARROW(T, T2, name)                                                            \
  inline float __##name##2float(T x) { return x; }                                            \
  inline T __float2##name(float x) { return x; }                                              \
  inline T __float2##name##_rn(float x) { return x; }                                         \
  inline T __double2##name(double x) { return x; }                                            \
  inline T __int2##name##_rn(int x) { return x; }                                             \
  inline int __##name##2int_rn(T x) { return rintf(x); }                                      \
  inline int __##name##2int_rz(T x) { return float(x); }                                      \
  inline unsigned short __##name##_as_ushort(T x) { return x.bits; }                          \
  inline short __##name##_as_short(T x) { return x.bits; }                                    \
  inline T __ushort_as_##name(unsigned short bits) { return __builtin_bit_cast(T, bits); }    \
  inline T __short_as_##name(short bits) { return __builtin_bit_cast(T, bits); }              \
  inline T2 make_##name##2(T x, T y) { return {x, y}; }                                       \
  inline T2 __halves2##name##2(T x, T y) { return {x, y}; }                                   \
  inline T2 __##name##2##name##2(T x) { return {x, x}; }                                      \
  inline T2 __float2##name##2_rn(float x) { return {x, x}; }                                  \
  inline T2 __floats2##name##2_rn(float x, float y) { return {x, y}; }                        \
  inline T2 __float22##name##2_rn(float2 pair) { return {pair.x, pair.y}; }                   \
  inline float2 __##name##22float2(T2 pair) { return {pair.x, pair.y}; }                      \
  inline T __low2##name(T2 pair) { return pair.x; }                                           \
  inline T __high2##name(T2 pair) { return pair.y; }                                          \
  inline T2 __lowhigh2highlow(T2 pair) { return {pair.y, pair.x}; }                           \
  inline float __low2float(T2 pair) { return pair.x; }                                        \
  inline float __high2float(T2 pair) { return pair.y; }                                       \
  PARITY_ARITHMETIC(T, T2, add, +)                                                            \
  PARITY_ARITHMETIC(T, T2, sub, -)                                                            \
  PARITY_ARITHMETIC(T, T2, mul, *)                                                            \
  PARITY_ARITHMETIC(T, T2, div, /)                                                            \
  inline T2 __h2div(T2 a, T2 b) { return a / b; }                                             \
  inline T __hfma(T a, T b, T c) { return double(float(a)) * float(b) + float(c); }           \
  inline T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  inline T __hmax(T a, T b) { return fmaxf(a, b); }                                           \
  inline T __hmin(T a, T b) { return fminf(a, b); }                                           \
  inline T2 __hmax2(T2 a, T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }              \
  inline T2 __hmin2(T2 a, T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }              \
  inline bool __hisnan(T x) { return isnan(float(x)); }                                       \
  inline int __hisinf(T x) { return isinf(float(x)) ? (float(x) < 0 ? -1 : 1) : 0; }          \
  PARITY_COMPARISON(T, eq, ==) PARITY_COMPARISON(T, lt, <) PARITY_COMPARISON(T, le, <=)       \
  PARITY_COMPARISON(T, gt, >) PARITY_COMPARISON(T, ge, >=)                                    \
  inline bool __hne(T a, T b) { return __hlt(a, b) || __hgt(a, b); }                          \
  PARITY_FUNCTION(T, T2, __hneg, __hneg2, -x)                                                 \
  PARITY_FUNCTION(T, T2, __habs, __habs2, fabsf(x))                                           \
  PARITY_FUNCTION(T, T2, hexp, h2exp, expf(x))                                                \
  PARITY_FUNCTION(T, T2, hexp2, h2exp2, exp2f(x))                                             \
  PARITY_FUNCTION(T, T2, hlog, h2log, logf(x))                                                \
  PARITY_FUNCTION(T, T2, hlog2, h2log2, log2f(x))                                             \
  PARITY_FUNCTION(T, T2, hsqrt, h2sqrt, sqrtf(x))                                             \
  PARITY_FUNCTION(T, T2, hrsqrt, h2rsqrt, 1 / sqrtf(x))                                       \
  PARITY_FUNCTION(T, T2, hrcp, h2rcp, 1 / x)                                                  \
  PARITY_FUNCTION(T, T2, hsin, h2sin, sinf(x))                                                \
  PARITY_FUNCTION(T, T2, hcos, h2cos, cosf(x))                                                \
  PARITY_FUNCTION(T, T2, htanh, h2tanh, tanhf(x))                                             \
  PARITY_FUNCTION(T, T2, hfloor, h2floor, floorf(x))                                          \
  PARITY_FUNCTION(T, T2, hceil, h2ceil, ceilf(x))                                             \
  PARITY_FUNCTION(T, T2, hrint, h2rint, rintf(x))                                             \
  PARITY_FUNCTION(T, T2, htrunc, h2trunc, truncf(x))

PARITY_NARROW(__half, __half2, half)
PARITY_NARROW(__nv_bfloat16, __nv_bfloat162, bfloat16)
#undef PARITY_NARROW
#undef PARITY_COMPARISON
#undef PARITY_FUNCTION
#undef PARITY_ARITHMETIC
