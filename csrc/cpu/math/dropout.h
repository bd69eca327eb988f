// Dropout with no stored mask. Whether an element is kept is a hash of a seed and of its example,
// position and column, so any thread can tell again in the backward pass, whatever the padding.

#pragma once

#include "math/views.h"

namespace hybridqa::HYBRIDQA_VARIANT {

class Dropout {
 public:
  Dropout() = default;  // keeps everything

  // `mask` is null, or holds a seed and the rate times 2³².
  explicit Dropout(const Array* mask) {
    if (!mask) return;
    const auto* numbers = static_cast<const std::uint64_t*>(mask->data);
    seed_ = numbers[0];
    threshold_ = static_cast<std::uint32_t>(numbers[1]);
    scale_ = static_cast<Real>(1 / (1 - threshold_ * 0x1p-32));
  }

  // For `width` elements of the word's row, of which the first is in `column`.
  void apply(Word word, Index column, const Real* from, Real* to, Index width) const {
    if (threshold_ == 0) return copy(from, to, width);
    const std::uint64_t key = mixed(mixed(seed_ + word.example) + word.position);
    const auto offset = static_cast<std::uint32_t>(key + column);
    const auto twist = static_cast<std::uint32_t>(key >> 32), threshold = threshold_;
    const Vec scale = splat(scale_);
    Hashes counters = __builtin_convertvector(lane_numbers(EachLane{}), Hashes) + offset;
    each_vector(width, [&](Index i, auto lanes) {
      Hashes x = (counters ^ counters >> 16) * 0x7feb352du ^ twist;  // Wellons's lowbias32
      x = (x ^ x >> 15) * 0x846ca68bu;
      const auto kept = __builtin_convertvector(x, Bits) >= threshold;
      store(to + i, load(from + i, lanes) * (kept ? scale : Vec{}), lanes);
      counters += kLanes;
    });
  }

 private:
  typedef std::uint32_t Hashes __attribute__((vector_size(4 * kLanes)));

  static std::uint64_t mixed(std::uint64_t x) {  // SplitMix64
    x *= 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  std::uint64_t seed_ = 0;
  std::uint32_t threshold_ = 0;
  Real scale_ = 1;
};

// One or two sequences side by side, under dropout; or their gradients.
struct Joined {
  Sequences first, second{};
  Dropout dropout{};

  Index width() const { return first.width + second.width; }

  void read(Word word, Real* to) const {
    dropout.apply(word, 0, first[word], to, first.width);
    if (second.width)
      dropout.apply(word, first.width, second[word], to + first.width, second.width);
  }

  void write(const Real* from, Word word) const {
    dropout.apply(word, 0, from, first[word], first.width);
    if (second.width) {
      dropout.apply(word, first.width, from + first.width, second[word], second.width);
    }
  }
};

// The tensors named "first" and "second" among `tensors`, under the call's mask.
inline Joined as_joined(const Arrays& tensors, const Call& call) {
  const Array* second = tensors.find("second");
  return {as_sequences(tensors["first"]), second ? as_sequences(*second) : Sequences{},
          Dropout(call.inputs.find("mask"))};
}

}  // namespace hybridqa::HYBRIDQA_VARIANT
