// Two ways for a warp to multiply its rows of a matrix by a vector in shared memory.
//
// Each gives a hidden unit to kLanes threads, of which one leads. The columns go by in steps of
// kStep, for each of which a thread holds one 16-byte chunk of weights.
#pragma once

#include "numerics.cuh"

namespace hybridqa::gpu {

struct Place {
  int row;
  int column;  // within a step
};

// With multiply-adds. A unit's lanes lie far apart, so that neighbours read one address.
template <class T, int Lanes>
struct ScalarProduct {
  static constexpr int kLanes = Lanes;
  static constexpr int kStep = Lanes * Chunk<T>::kSize;
  static constexpr int kWarpUnits = 32 / Lanes;
  using Accumulator = Sum<T>;

  __device__ static int unit() { return threadIdx.x / 32 * kWarpUnits + threadIdx.x % kWarpUnits; }
  __device__ static int lane() { return threadIdx.x % 32 / kWarpUnits; }
  __device__ static bool leads() { return lane() == 0; }
  __device__ static Place place(int i) { return {unit(), lane() * Chunk<T>::kSize + i}; }
  __device__ static void put(Sum<T>* vector, int index, Sum<T> value) { vector[index] = value; }

  __device__ __forceinline__ static void accumulate(uint4 bits, const Sum<T>* step,
                                                    Accumulator& sum) {
    using Part = Chunk<Sum<T>>;
    const auto weights = bits_as<Chunk<T>>(bits);
#pragma unroll
    for (int i = 0; i < Chunk<T>::kSize; i += Part::kSize) {
      const Part part = *reinterpret_cast<const Part*>(step + lane() * Chunk<T>::kSize + i);
#pragma unroll
      for (int j = 0; j < Part::kSize; ++j) sum += Sum<T>(weights.at[i + j]) * part.at[j];
    }
  }

  __device__ static Sum<T> part(Accumulator sum) { return sum; }

  // The sum of the lanes' parts, with the same bits in each. The whole warp must call it.
  __device__ __forceinline__ static Sum<T> total(Sum<T> part) {
#pragma unroll
    for (int gap = kWarpUnits; gap < 32; gap *= 2) part += __shfl_xor_sync(~0u, part, gap);
    return part;
  }
};

// c += a b for a warp's 16 × 16 and 16 × 8 tiles, in the fragments of PTX's mma.m16n8k16.
template <class T>
__device__ void warp_mma(float (&c)[4], uint4 a, uint2 b);
#ifdef __CUDACC__
template <class T>
__device__ __forceinline__ void warp_mma(float (&c)[4], uint4 a, uint2 b) {
#define HYBRIDQA_MMA(types)                                     \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types   \
               ".f32 {%0, %1, %2, %3},"                         \
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"  \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (std::is_same_v<T, __half>) {
    HYBRIDQA_MMA("f16.f16");
  } else {
    HYBRIDQA_MMA("bf16.bf16");
  }
#undef HYBRIDQA_MMA
}
#endif

// On tensor cores, for 16-bit types. A warp owns 16 units. The vector needs only one of an
// operand's eight columns, so even columns carry it rounded and odd ones what rounding lost: a
// thread's two results then add up to a product of nearly float32's accuracy, with no shuffle.
template <class T>
struct TensorProduct {
  static constexpr int kLanes = 2;
  static constexpr int kStep = 16;
  struct Accumulator {
    float c[4];
  };

  // PTX gives each quad of threads rows `quad` and `quad + 8` of a tile.
  __device__ static int quad() { return threadIdx.x % 32 / 4; }
  __device__ static int first_row() { return threadIdx.x / 32 * 16 + quad(); }
  __device__ static int unit() { return first_row() + threadIdx.x % 2 * 8; }
  __device__ static bool leads() { return threadIdx.x % 4 < 2; }

  // Columns are permuted in both operands, so that a thread's four are adjacent.
  __device__ static Place place(int i) {
    return {first_row() + i / 2 % 2 * 8, static_cast<int>(threadIdx.x % 4) * 4 + i / 4 * 2 + i % 2};
  }

  // The bytes of 16 floats hold 16 rounded values, then their 16 remainders.
  __device__ static void put(float* vector, int index, float value) {
    const T rounded = T(value), remainder = T(value - float(rounded));
    char* const at = reinterpret_cast<char*>(vector + index / 16 * 16) + index % 16 * sizeof(T);
    *reinterpret_cast<T*>(at) = rounded;
    *reinterpret_cast<T*>(at + 16 * sizeof(T)) = remainder;
  }

  __device__ __forceinline__ static void accumulate(uint4 bits, const float* step,
                                                    Accumulator& sum) {
    warp_mma<T>(sum.c, bits, reinterpret_cast<const uint2*>(step)[threadIdx.x % 8]);
  }

  __device__ static float part(const Accumulator& sum) {
    return threadIdx.x % 2 ? sum.c[2] + sum.c[3] : sum.c[0] + sum.c[1];
  }

  __device__ static float total(float part) { return part; }
};

}  // namespace hybridqa::gpu
