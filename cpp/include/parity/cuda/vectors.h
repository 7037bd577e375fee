// CUDA's vector types, such as float4, and dim3.
#pragma once

#define PARITY_VECTORS(name, Element)                                                             \
  struct name##1 { Element x; };                                                                  \
  struct alignas(2 * sizeof(Element)) name##2 { Element x, y; };                                  \
  struct name##3 { Element x, y, z; };                                                            \
  struct alignas(sizeof(Element) < 4 ? 4 * sizeof(Element) : 16) name##4 { Element x, y, z, w; }; \
  inline name##1 make_##name##1(Element x) { return {x}; }                                        \
  inline name##2 make_##name##2(Element x, Element y) { return {x, y}; }                          \
  inline name##3 make_##name##3(Element x, Element y, Element z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(Element x, Element y, Element z, Element w) { return {x, y, z, w}; }

PARITY_VECTORS(char, signed char)
PARITY_VECTORS(uchar, unsigned char)
PARITY_VECTORS(short, short)
PARITY_VECTORS(ushort, unsigned short)
PARITY_VECTORS(int, int)
PARITY_VECTORS(uint, unsigned)
PARITY_VECTORS(long, long)
PARITY_VECTORS(ulong, unsigned long)
PARITY_VECTORS(longlong, long long)
PARITY_VECTORS(ulonglong, unsigned long long)
PARITY_VECTORS(float, float)
PARITY_VECTORS(double, double)
#undef PARITY_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
