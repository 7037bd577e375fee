// Each case takes 64 floats. It doubles them, or gives their sum in each of 64 elements.
#pragma once

#include <torch/extension.h>

#include <functional>
#include <map>

using Launcher = std::function<void(const float* x, float* y)>;

inline std::map<std::string, Launcher> launchers;

#define CASE(name, ...)                                                              \
  static const bool has_##name =                                                     \
      launchers.emplace(#name, [](const float* x, float* y) { __VA_ARGS__; }).second
#define KERNEL(name, blocks, threads)                \
  __global__ void name(const float* x, float* y);    \
  CASE(name, name<<<blocks, threads>>>(x, y));       \
  __global__ void name(const float* x, float* y)

constexpr unsigned kAll = 0xffffffff;
