// The softmax's numerators, and their sums.
#pragma once

#include "bang/kernels/mass.h"
#include "bang/kernels/pool.h"

namespace infiniop::bang {

struct Weights {
    bool all_one; // so that a mass is a count
    float top;    // the row's maximum
    Temperature temperature;
};

__mlu_func__ Weights counting() { return {true, 0, {}}; }

struct Softmax {
    Weights weights;
    Range candidates; // the logits whose weight matters; `weights` suits no others
};

__mlu_func__ Softmax softmax_below(float top, Temperature temperature) {
    // Nothing here overflows or computes with an infinity, either of which may saturate.
    float least = -kLargestFloat;
    if (top == kInfinity)
        least = top;
    else if (temperature.reach < lesser(top, 0.0f) + kLargestFloat)
        least = top - temperature.reach;
    // If any float below the top is within reach, |top| < 2^31 * T, and top * unit is finite.
    return {{least == top, top, temperature}, {from_ordinal(ordinal(least) - 1), top}};
}

__mlu_func__ void exponentiate(const Weights &weights, float *logits, int size) {
    const Temperature &temperature = weights.temperature;
    __bang_mul_scalar(logits, logits, temperature.unit, size);
    __bang_sub_scalar(logits, logits, weights.top * temperature.unit, size);
    __bang_mul_scalar(logits, logits, temperature.slope, size);
    __bang_pow2(logits, logits, size);
}

// Adding a tile serially could be off by 2e-4. Folding it in halves first leaves at most 9 + 15
// roundings, or 1.5e-6. The MLU370 has no __bang_sum for the rest. Overwrites the values.
__mlu_func__ float folded_sum(float *values, int size) {
    while (size > kAlignedFloats) {
        const int kept = (size + 2 * kAlignedFloats - 1) / (2 * kAlignedFloats) * kAlignedFloats;
        __bang_add(values, values, values + kept, size - kept);
        size = kept;
    }
    const float *rest = finished(values);
    float sum = 0;
    for (int i = 0; i < size; ++i)
        sum += rest[i];
    return sum;
}

// Overwrites the logits.
__mlu_func__ Mass weigh(const Weights &weights, float *logits, int size) {
    if (weights.all_one || size == 0) return to_mass(float(size));
    exponentiate(weights, logits, size);
    return to_mass(folded_sum(logits, size));
}

__mlu_func__ float weight_of(Task &task, const Weights &weights, float logit) {
    if (weights.all_one) return 1;
    task.result[0] = logit;
    exponentiate(weights, task.result, 1);
    return finished(task.result)[0];
}

} // namespace infiniop::bang
