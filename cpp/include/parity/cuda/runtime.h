// The calls of CUDA's runtime. A kernel has ended when its launch returns, so none of them waits.
#pragma once

#include <parity/cuda/emulator.h>
#include <parity/cuda/vectors.h>

#include <type_traits>

// Many sources name these, and use nothing of them.
namespace cooperative_groups {}
namespace nvcuda::wmma {}

#define CUDART_VERSION 12080
#define CUDA_VERSION 12080

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

// A launch or a copy that fails is a finding, and no error that the host could pass over.
enum cudaError {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorNotReady = 600,
  cudaErrorLaunchFailure = 719,
  cudaErrorNotSupported = 801,
  cudaErrorUnknown = 999,
};
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual,
};
enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxBlockDimX,
  cudaDevAttrMaxBlockDimY,
  cudaDevAttrMaxBlockDimZ,
  cudaDevAttrMaxGridDimX,
  cudaDevAttrMaxGridDimY,
  cudaDevAttrMaxGridDimZ,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxSharedMemoryPerMultiprocessor,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrWarpSize,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
};
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2;
constexpr unsigned cudaHostAllocDefault = 0;
constexpr cudaStream_t cudaStreamLegacy = nullptr, cudaStreamPerThread = nullptr;

struct cudaDeviceProp {
  char name[256] = "stand_in";
  size_t totalGlobalMem = size_t{40} << 30, totalConstMem = 64 << 10;
  size_t sharedMemPerBlock = parity::emulator::kUsualShared;
  size_t sharedMemPerBlockOptin = parity::emulator::kMostShared;
  size_t sharedMemPerMultiprocessor = parity::emulator::kMostShared;
  int regsPerBlock = 65536, warpSize = parity::emulator::kLanes, l2CacheSize = 40 << 20;
  int maxThreadsPerBlock = parity::emulator::kMostThreads;
  int maxThreadsDim[3] = {maxThreadsPerBlock, maxThreadsPerBlock,
                          parity::emulator::kMostThreadsInZ};
  int maxGridSize[3] = {parity::emulator::kMostBlocksInX, parity::emulator::kMostBlocksInYOrZ,
                        parity::emulator::kMostBlocksInYOrZ};
  // With few of them, a loop that strides over the grid goes round at small sizes too.
  int multiProcessorCount = 4;
  int maxThreadsPerMultiProcessor = 2048, maxBlocksPerMultiProcessor = 32, major = 8, minor = 0;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) { return error ? "an error" : "no error"; }
inline const char* cudaGetErrorName(cudaError_t error) {
  return error ? "cudaError" : "cudaSuccess";
}

inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  return cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp device;
  const int in_the_enums_order[] = {device.maxThreadsPerBlock,
                                    device.maxThreadsDim[0],
                                    device.maxThreadsDim[1],
                                    device.maxThreadsDim[2],
                                    device.maxGridSize[0],
                                    device.maxGridSize[1],
                                    device.maxGridSize[2],
                                    int(device.sharedMemPerBlock),
                                    int(device.sharedMemPerBlockOptin),
                                    int(device.sharedMemPerMultiprocessor),
                                    device.maxThreadsPerMultiProcessor,
                                    device.multiProcessorCount,
                                    device.warpSize,
                                    device.major,
                                    device.minor};
  *value = in_the_enums_order[attribute];
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (size_t(value) > parity::emulator::kMostShared) return cudaErrorInvalidValue;
  parity::emulator::allow_shared((const void*)kernel, value);
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel, cudaFuncCache) {
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, size_t) {
  *blocks = 2;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t = 0,
                                               int most_threads = 0) {
  *blocks = 2 * cudaDeviceProp().multiProcessorCount;
  *threads = most_threads ? most_threads : parity::emulator::kMostThreads;
  return cudaSuccess;
}

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = {}, cudaSuccess; }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return cudaStreamCreate(stream);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned = 0) {
  return cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = {}, cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cudaEventCreate(event);
}
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t = {}) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t, cudaEvent_t) {
  return *time = 1, cudaSuccess;
}

template <class T>
cudaError_t cudaMalloc(T** memory, size_t bytes) {
  *memory = static_cast<T*>(parity::emulator::allocate(bytes, false));
  return cudaSuccess;
}
template <class T>
cudaError_t cudaMallocAsync(T** memory, size_t bytes, cudaStream_t) {
  return cudaMalloc(memory, bytes);
}
template <class T>
cudaError_t cudaMallocManaged(T** memory, size_t bytes, unsigned = 0) {
  *memory = static_cast<T*>(parity::emulator::allocate(bytes, true));
  return cudaSuccess;
}
template <class T>
cudaError_t cudaMallocHost(T** memory, size_t bytes) {
  return cudaMallocManaged(memory, bytes);
}
template <class T>
cudaError_t cudaHostAlloc(T** memory, size_t bytes, unsigned) {
  return cudaMallocManaged(memory, bytes);
}
inline cudaError_t cudaFree(void* memory) {
  return parity::emulator::release(memory) ? cudaSuccess : cudaErrorInvalidValue;
}
inline cudaError_t cudaFreeAsync(void* memory, cudaStream_t) { return cudaFree(memory); }
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const bool is_within = kind == cudaMemcpyDeviceToDevice;
  parity::emulator::copy(to, from, bytes, is_within || kind == cudaMemcpyHostToDevice,
                         is_within || kind == cudaMemcpyDeviceToHost);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t = {}) {
  return cudaMemcpy(to, from, bytes, kind);
}
inline cudaError_t cudaMemset(void* to, int byte, size_t bytes) {
  parity::emulator::fill(to, byte, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t = {}) {
  return cudaMemset(to, byte, bytes);
}

template <class T>
cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind = cudaMemcpyHostToDevice) {
  if (offset + bytes > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy((char*)&symbol + offset, from, bytes, cudaMemcpyDefault);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t = {}) {
  return cudaMemcpyToSymbol(symbol, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind = cudaMemcpyDeviceToHost) {
  if (offset + bytes > sizeof symbol) return cudaErrorInvalidValue;
  return cudaMemcpy(to, (const char*)&symbol + offset, bytes, cudaMemcpyDefault);
}
