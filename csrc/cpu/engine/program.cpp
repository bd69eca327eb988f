#include "engine/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/instruction_sets.h"
#include "runtime/scratch.h"
#include "runtime/threads.h"

namespace hybridqa {

#define HYBRIDQA_DECLARE_STEPS(set) \
  namespace set##_float {           \
    extern const Steps steps;       \
  }
HYBRIDQA_SETS(HYBRIDQA_DECLARE_STEPS)

namespace {

constexpr Index kLineFloats = kCacheLine / sizeof(float);
#ifdef HYBRIDQA_SANITIZE
constexpr std::size_t kBlockBytes = 0;  // every weight gets its own red zones
#else
constexpr std::size_t kBlockBytes = kHugePage;
#endif

template <class T>
T* take(Scratch& scratch, Index count) {
  return static_cast<T*>(scratch.take(count * sizeof(T)));
}

// The words and lengths of one side of a batch.
struct Padded {
  Array ids, lengths;

  Padded(Scratch& scratch, const std::vector<Text>& texts, Index extra) {
    const Index count = texts.size();
    Index *sizes = take<Index>(scratch, count), longest = 0;
    for (Index i = 0; i < count; ++i) {
      longest = std::max(longest, sizes[i] = texts[i].size() + extra);
    }
    Index* rows = take<Index>(scratch, count * longest);
    for (Index i = 0; i < count; ++i)
      std::copy(texts[i].begin(), texts[i].end(), rows + i * longest);
    ids = {rows, {1, count, longest}, {0, longest}, Products::kPlain};
    lengths = {sizes, {1, 1, count}, {0, 0}, Products::kPlain};
  }

  // Rows are an odd number of cache lines apart, so that a column spreads over the cache's sets.
  Array take_buffer(Scratch& scratch, Index width) const {
    const Index count = ids.size[1], words = ids.size[2];
    const Index stride = ((width + kLineFloats - 1) / kLineFloats | 1) * kLineFloats;
    return {take<float>(scratch, count * words * stride),
            {count, words, width},
            {words * stride, stride},
            Products::kPlain};
  }
};

Arrays as_arrays(const std::vector<NamedArray>& named) {
  return {named.data(), named.data() + named.size(), ""};
}

}  // namespace

Program::Program(const std::string& instruction_set, std::vector<Buffer> buffers)
    : buffers_(std::move(buffers)) {
#define HYBRIDQA_ADDRESS(set) &set##_float::steps,
  const Steps* const tables[] = {HYBRIDQA_SETS(HYBRIDQA_ADDRESS)};
  kernels_ = tables[place_of(instruction_set)];
}

void Program::prepare(const Array& weight, Products products) {
  Prepared prepared{weight.data, weight.size[1], weight.size[2], nullptr, products};
  const std::size_t bytes = kernels_->packed_size(prepared) * sizeof(float);
  if (bytes > room_) {  // a huge page lies evenly over the cache's sets, as small ones may not
    free_ = memory_.emplace_back(allocate(room_ = std::max(bytes, kBlockBytes))).get();
  }
  prepared.data = free_;
  const std::size_t used = std::min(room_, (bytes + kCacheLine - 1) / kCacheLine * kCacheLine);
  free_ += used;
  room_ -= used;
  kernels_->pack(weight, prepared);
  pending_.push_back(prepared);
}

void Program::add_step(const std::string& name, std::vector<Operand> inputs,
                       std::vector<Operand> results, std::vector<std::string> flags) {
#define HYBRIDQA_STEP_ENTRY(name) {#name, &Steps::name},
  static const std::map<std::string, StepFunction Steps::*> kinds{
      HYBRIDQA_OP_STEPS(HYBRIDQA_STEP_ENTRY) HYBRIDQA_OWN_STEPS(HYBRIDQA_STEP_ENTRY)};
  pending_.push_back({});
  steps_.push_back({kernels_->*kinds.at(name), std::move(inputs), std::move(results),
                    std::move(flags), std::exchange(pending_, {})});
}

void Program::run(const std::vector<NamedArray>& tables, const std::vector<Text>& passages,
                  const std::vector<Text>& questions, const std::vector<float*>& logits) const {
  Scratch scratch;
  const FlushingDenormals flushing;
  const Padded sides[kSides] = {{scratch, passages, 0},
                                {scratch, questions, 0},
                                {scratch, passages, 1},
                                {scratch, questions, 1}};
  std::vector<Array> buffers;
  for (const auto [side, width] : buffers_)
    buffers.push_back(sides[side].take_buffer(scratch, width));

  std::vector<NamedArray> inputs = tables, results, flags;
  inputs.push_back({"passage_ids", sides[kPassage].ids});
  inputs.push_back({"question_ids", sides[kQuestion].ids});
  for (const Step& step : steps_) {
    const auto resolved = [&](const Operand& operand) -> NamedArray {
      Array array = operand.weight;
      array.prepared = step.prepared.data();
      if (operand.kind == Operand::kLengths) array = sides[operand.buffer].lengths;
      if (operand.kind == Operand::kColumns) {
        array = buffers[operand.buffer];
        array.data = static_cast<float*>(array.data) + operand.column;
        array.size[2] = operand.width;
      }
      return {operand.name.c_str(), array};
    };
    for (const Operand& operand : step.inputs) inputs.push_back(resolved(operand));
    for (const Operand& operand : step.results) results.push_back(resolved(operand));
    for (const std::string& flag : step.flags) flags.push_back({flag.c_str(), {}});
    step.function({as_arrays(inputs), as_arrays(results), {}, {}, as_arrays(flags), false, 1});
    inputs.clear();
    results.clear();
    flags.clear();
  }

  for (std::size_t i = 0; i < passages.size(); ++i) {
    const Array& last = buffers.back();
    const float* row = static_cast<const float*>(last.data) + i * last.stride[0];
    for (std::size_t t = 0, words = passages[i].size(); t < words; ++t, row += last.stride[1]) {
      logits[i][t] = row[0];
      logits[i][words + t] = row[1];
    }
  }
}

}  // namespace hybridqa
