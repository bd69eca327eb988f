// One direction's weight_hh, spread over a block's threads for a whole sequence.
//
// A unit's threads hold its three rows (its three columns, in the backward pass) in 16-byte chunks.
// Each keeps its first chunks in registers, the next in shared memory, and streams from L2 any that
// fit in neither.
#pragma once

#include "bigru.h"
#include "products.cuh"

namespace hybridqa::gpu {

template <class Product, int Held, int MaxHidden, int Ahead>
struct Tiling : Product {
  static constexpr int kHeld = Held;  // chunks of each gate in registers
  static constexpr int kMaxHidden = MaxHidden;
  static constexpr int kMaxThreads = Product::kLanes * MaxHidden;
  static constexpr int kAhead = Ahead;  // steps by which loads run ahead, to hide their latency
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
  const int gate = blockIdx.x % 3, chunk = blockIdx.x / 3 % layout.chunks, hidden = args.hidden;
  const bool second = static_cast<int>(blockIdx.x) >= 3 * layout.chunks;
  const T* weights = static_cast<const T*>(second ? args.weight_hh[1] : args.weight_hh[0]);
  weights += gate * hidden * hidden;
  Chunk<T> out;
#pragma unroll
  for (int i = 0; i < Chunk<T>::kSize; ++i) {
    const int unit = Tile::place(i).row, k = chunk * Tile::kStep + Tile::place(i).column;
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

  // This thread's part of each gate's product. Gate g reads the vector at `g * gate_stride`.
  __device__ __forceinline__ void multiply(const Sum<T>* vector, int gate_stride,
                                           Sum<T> (&parts)[3]) const {
    typename Tile::Accumulator sums[3] = {};
    const auto step = [&](const uint4* gates, int stride) {
#pragma unroll
      for (int g = 0; g < 3; ++g) {
        Tile::accumulate(gates[g * stride], vector + g * gate_stride, sums[g]);
      }
      vector += Tile::kStep;
    };
#pragma unroll
    for (int chunk = 0; chunk < Tile::kHeld; ++chunk) step(&held_[3 * chunk], 1);
    if constexpr (Tile::kHeld * Tile::kStep < Tile::kMaxHidden) {
      const int threads = layout_.threads;
#pragma unroll 1
      for (int chunk = 0; chunk < layout_.shared; ++chunk)
        step(shared_ + 3 * chunk * threads, threads);
#pragma unroll 1
      for (int chunk = Tile::kHeld + layout_.shared; chunk < layout_.chunks; ++chunk) {
        step(packed_ + 3 * chunk * threads, threads);
      }
    }
#pragma unroll
    for (int g = 0; g < 3; ++g) parts[g] = Tile::part(sums[g]);
  }

 private:
  const Layout layout_;
  const uint4* const packed_;
  uint4* const shared_;
  uint4 held_[Tile::kHeld > 0 ? 3 * Tile::kHeld : 1];
};

}  // namespace hybridqa::gpu
