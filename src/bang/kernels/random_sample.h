// What RandomSample's host side and its kernel agree on. Plain data, for both compilers.
#pragma once

#include "ops/sampling_rule.h"

#include <cnrt.h>

namespace infiniop::bang {

// The cores of one cluster, which make a Union1 job.
constexpr int kTasksPerRow = 4;

// Tokens lighter than 2^-60 of the best are dropped: all 2^24 of them would weigh 2^-36. Rounding
// can double the distance, and 2^-120 is still a normal float.
constexpr int kNegligibleBits = 60;

enum class LogitType : int32_t { kF16, kBf16, kF32 };

// Subnormal logits are told apart by multiplying their row by this. Below kLeastPlainTemperature
// their weights differ too, and the temperature is magnified with them.
constexpr int kMagnificationBits = 24;
constexpr float kMagnification = 1 << kMagnificationBits, kLeastPlainTemperature = 0x1p-100f;

// 1 / T is not a normal float for every T, so a weight is 2^((x * unit - max * unit) * slope).
struct Temperature {
    float unit;        // a power of two near 1 / T
    float slope;       // log2(e) / (T * unit)
    float reach;       // how far below the maximum a logit becomes negligible; may be infinite
    int32_t magnified; // whether T is the caller's times kMagnification
};

constexpr int32_t kNoOutcome = INT32_MIN;

struct RowRequest {
    float random_val, top_p;
    int32_t top_k; // 1 to V; 1 asks for the argmax, and the other parameters are then unused
    Temperature temperature;
    int32_t outcome; // the kernel replaces kNoOutcome by the token or a RowFault
};

// The pointers are device memory, and the steps are in bytes. The last row's offsets fit 32 bits.
struct SampleBatch {
    const char *logits;
    char *results;
    RowRequest *requests;
    int32_t row_step, result_step;
    int32_t rows, vocabulary, result_bytes;
    LogitType logit_type;
};

cnrtRet_t launch_random_sample(const SampleBatch &batch, int clusters, cnrtQueue_t queue);

} // namespace infiniop::bang
