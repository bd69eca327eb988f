// What the bindings hand to a kernel.
//
// The headers in this folder are shared by every instruction set, so they define no function: the
// linker keeps one copy of an inline function, and it might be the AVX-512 one.

#pragma once

#include <cstdint>

namespace hybridqa {

using Index = std::int64_t;

// A tensor of up to three dimensions, the last of them contiguous. One of fewer dimensions has
// leading sizes of 1. Strides count elements.
struct Array {
  void* data;
  Index size[3];
  Index stride[2];
};

struct Call {
  const Array* inputs;   // in the order of the op's type in hybridqa/ops/_inputs.py
  const Array* results;  // the output, then what is saved for the backward pass
  const Array* grads;    // backward only: the output's gradient, then one to fill for each input
  bool save;
  bool reverse;
  int threads;
};

struct Op {
  void (*forward)(const Call&);
  void (*backward)(const Call&);
};

// The ops as compiled for one instruction set and one floating-point type.
struct Kernels {
  Op bigru, additive_attention, gated_attention_gru, self_matching, bidaf_attention;
};

}  // namespace hybridqa
