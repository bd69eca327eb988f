// The entry points.

#pragma once

#include "runtime/call.h"

namespace hybridqa::HYBRIDQA_VARIANT {

#define HYBRIDQA_DECLARE(op) void op##_forward(const Call&), op##_backward(const Call&);
HYBRIDQA_OPS(HYBRIDQA_DECLARE)

#define HYBRIDQA_DECLARE_ROUTINE(name) void name(const Call&);
HYBRIDQA_ROUTINES(HYBRIDQA_DECLARE_ROUTINE)

}  // namespace hybridqa::HYBRIDQA_VARIANT
