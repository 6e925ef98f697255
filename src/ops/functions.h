// The element-wise functions, the norms and the softmaxes by name. Plain data: kernels include
// this.
#pragma once

namespace infiniop {

enum class Unary {
#define UNARY(Name, ...) k##Name,
#include "ops/unary.def"
};

enum class Binary { kAdd, kSub, kMul, kDiv, kSiluBack, kSwiGlu };

// A function's time in copies of its operands: a polynomial takes about twice as long as one.
enum class Cost { kCheap = 1, kCostly = 2 };

constexpr Cost kUnaryCosts[] = {
#define UNARY(Name, op, cost, value) Cost::cost,
#include "ops/unary.def"
};
constexpr Cost cost_of(Unary function) { return kUnaryCosts[int(function)]; }
constexpr Cost cost_of(Binary function) {
    return function == Binary::kSiluBack || function == Binary::kSwiGlu ? Cost::kCostly
                                                                        : Cost::kCheap;
}

// LeakyRelu's slope, or Softplus's beta and threshold.
struct Coefficients {
    float scale, threshold;
};

enum class NormKind { kStandard, kRms, kL2 };

enum class SoftmaxKind { kPlain, kLog, kCausal };

} // namespace infiniop
