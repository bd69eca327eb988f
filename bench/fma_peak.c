// Independent chains of fused multiply-adds in the widest registers, touching no memory.

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__aarch64__)
#define CHAINS 24  // up to four units, each four cycles deep
#else
#define CHAINS 12
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));

// Returns the number of multiply-adds done. Storing the sum keeps them from being optimised away.
long multiply_adds(long rounds, float scale, float* sum) {
  vector chains[CHAINS], zero = {0};
  for (int c = 0; c < CHAINS; ++c) chains[c] = zero + (float)c;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * scale + scale;
  }
  vector total = zero;
  for (int c = 0; c < CHAINS; ++c) total += chains[c];
  for (int lane = 0; lane < LANES; ++lane) *sum += total[lane];
  return rounds * CHAINS * LANES;
}
