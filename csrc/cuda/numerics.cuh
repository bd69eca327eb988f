// Conversions between stored and summed numbers, and the GRU's two activations.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstring>
#include <type_traits>

namespace hybridqa::gpu {

template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Sixteen bytes, the widest load.
template <class T>
struct alignas(16) Chunk {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};

template <class T>
__device__ __forceinline__ void widen(uint4 bits, Sum<T> (&out)[Chunk<T>::kSize]) {
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {  // one instruction a number
    const unsigned words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      out[2 * i] = __uint_as_float(words[i] << 16);
      out[2 * i + 1] = __uint_as_float(words[i] & 0xffff0000u);
    }
  } else {
    Chunk<T> chunk;
    memcpy(&chunk, &bits, sizeof(chunk));
#pragma unroll
    for (int i = 0; i < Chunk<T>::kSize; ++i) out[i] = static_cast<Sum<T>>(chunk.at[i]);
  }
}

__device__ __forceinline__ float logistic(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
__device__ __forceinline__ double logistic(double x) { return 1.0 / (1.0 + exp(-x)); }

// Near zero the closed form cancels, so the series takes over.
__device__ __forceinline__ float squash(float x) {
  const float square = x * x;
  const float series = x + x * square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315)));
  return square < 0.04f ? series : 1.0f - __fdividef(2.0f, 1.0f + __expf(2.0f * x));
}
__device__ __forceinline__ double squash(double x) { return tanh(x); }

}  // namespace hybridqa::gpu
