// One direction's weight_hh, spread over a block's threads for a whole sequence.
//
// Each hidden unit belongs to kLanes threads of one warp, which deal its three rows (its three
// columns, in the backward pass) among themselves in 16-byte chunks. A thread keeps its first
// chunks in registers, the next in shared memory, and streams from L2 any that fit in neither.
#pragma once

#include "bigru.h"
#include "numerics.cuh"

namespace hybridqa::gpu {

template <int Lanes, int Held, int MaxHidden, int Ahead>
struct Tiling {
  static constexpr int kLanes = Lanes;
  static constexpr int kHeld = Held;  // chunks of each gate in registers
  static constexpr int kMaxHidden = MaxHidden;
  static constexpr int kMaxThreads = Lanes * MaxHidden;
  static constexpr int kAhead = Ahead;  // steps by which loads run ahead, to hide their latency
  static constexpr int kWarpUnits = 32 / Lanes;

  // A unit's lanes lie far apart, so that neighbours read one address of the vector.
  __device__ static int unit() { return threadIdx.x / 32 * kWarpUnits + threadIdx.x % kWarpUnits; }
  __device__ static int lane() { return threadIdx.x % 32 / kWarpUnits; }
};

struct Layout {
  int threads;
  int chunks;  // of each gate in each thread, at least kHeld
  int shared;  // how many of those are in shared memory
  int span;    // the length of a vector, padded with zeros to cover every chunk
};

// Writes args.packed as [direction][chunk][gate][thread]; one block for each of the first three.
template <class T, class Tile>
__global__ void pack_weights(BiGRUArgs args, Layout layout, bool transposed) {
  const int gate = blockIdx.x % 3, chunk = blockIdx.x / 3 % layout.chunks;
  const bool second = static_cast<int>(blockIdx.x) >= 3 * layout.chunks;
  const int hidden = args.hidden, unit = Tile::unit();
  const T* weights = static_cast<const T*>(second ? args.weight_hh[1] : args.weight_hh[0]);
  weights += gate * hidden * hidden;
  Chunk<T> out;
#pragma unroll
  for (int i = 0; i < Chunk<T>::kSize; ++i) {
    const int k = (chunk * Tile::kLanes + Tile::lane()) * Chunk<T>::kSize + i;
    const int at = transposed ? k * hidden + unit : unit * hidden + k;
    out.at[i] = unit < hidden && k < hidden ? weights[at] : T(0.0f);
  }
  static_cast<Chunk<T>*>(args.packed)[blockIdx.x * layout.threads + threadIdx.x] = out;
}

template <class T, class Tile>
class RecurrentMatrix {
 public:
  // A thread reads back only the shared memory that it wrote, so no barrier is needed.
  __device__ RecurrentMatrix(const void* packed, int direction, const Layout& layout, uint4* shared)
      : layout_(layout),
        packed_(static_cast<const uint4*>(packed) + direction * layout.chunks * 3 * layout.threads +
                threadIdx.x),
        shared_(shared + threadIdx.x) {
#pragma unroll
    for (int i = 0; i < 3 * Tile::kHeld; ++i) held_[i] = packed_[i * layout.threads];
    for (int i = 0; i < 3 * layout.shared; ++i) {
      shared_[i * layout.threads] = packed_[(3 * Tile::kHeld + i) * layout.threads];
    }
  }

  // This lane's part of each gate's product. Gate g reads the vector at `g * gate_stride`.
  __device__ __forceinline__ void multiply(const Sum<T>* vector, int gate_stride,
                                           Sum<T> (&sums)[3]) {
    constexpr int kStep = Tile::kLanes * Chunk<T>::kSize;
    vector += Tile::lane() * Chunk<T>::kSize;
    sums[0] = sums[1] = sums[2] = 0;
#pragma unroll
    for (int chunk = 0; chunk < Tile::kHeld; ++chunk, vector += kStep) {
      if constexpr (sizeof(T) == 2 && Tile::kHeld > 2) keep_packed(&held_[3 * chunk]);
      accumulate(&held_[3 * chunk], 1, vector, gate_stride, sums);
    }
    const int threads = layout_.threads;
#pragma unroll 1
    for (int chunk = 0; chunk < layout_.shared; ++chunk, vector += kStep) {
      accumulate(shared_ + 3 * chunk * threads, threads, vector, gate_stride, sums);
    }
#pragma unroll 1
    for (int chunk = Tile::kHeld + layout_.shared; chunk < layout_.chunks;
         ++chunk, vector += kStep) {
      accumulate(packed_ + 3 * chunk * threads, threads, vector, gate_stride, sums);
    }
  }

  // The sum over a unit's lanes, with the same bits in each. The whole warp must call it.
  __device__ __forceinline__ static Sum<T> total(Sum<T> part) {
#pragma unroll
    for (int gap = Tile::kWarpUnits; gap < 32; gap *= 2) part += __shfl_xor_sync(~0u, part, gap);
    return part;
  }

 private:
  // Stops the compiler from widening the held weights once, into twice the registers.
  __device__ __forceinline__ static void keep_packed(uint4* gates) {
#pragma unroll
    for (int g = 0; g < 3; ++g) {
      asm volatile("" : "+r"(gates[g].x), "+r"(gates[g].y), "+r"(gates[g].z), "+r"(gates[g].w));
    }
  }

  __device__ __forceinline__ static void accumulate(const uint4* gates, int stride,
                                                    const Sum<T>* vector, int gate_stride,
                                                    Sum<T> (&sums)[3]) {
    using Part = Chunk<Sum<T>>;
#pragma unroll
    for (int g = 0; g < 3; ++g) {
      Sum<T> weights[Chunk<T>::kSize];
      widen<T>(gates[g * stride], weights);
#pragma unroll
      for (int i = 0; i < Chunk<T>::kSize; i += Part::kSize) {
        const Part part = *reinterpret_cast<const Part*>(vector + g * gate_stride + i);
#pragma unroll
        for (int j = 0; j < Part::kSize; ++j) sums[g] += weights[i + j] * part.at[j];
      }
    }
  }

  const Layout layout_;
  const uint4* const packed_;
  uint4* const shared_;
  uint4 held_[Tile::kHeld > 0 ? 3 * Tile::kHeld : 1];
};

}  // namespace hybridqa::gpu
