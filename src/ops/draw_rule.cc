#include "ops/draw_rule.h"

#include "core/read_once.h"
#include "ops/randomness.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace infiniop {
namespace {

constexpr int32_t kTemperature = INFINIOP_STEP_TEMPERATURE, kTopK = INFINIOP_STEP_TOP_K,
                  kTopP = INFINIOP_STEP_TOP_P, kMinP = INFINIOP_STEP_MIN_P,
                  kTypical = INFINIOP_STEP_TYPICAL_P, kSigma = INFINIOP_STEP_TOP_N_SIGMA,
                  kXtc = INFINIOP_STEP_XTC, kEpsilon = INFINIOP_STEP_EPSILON_CUTOFF,
                  kEta = INFINIOP_STEP_ETA_CUTOFF, kTopH = INFINIOP_STEP_TOP_H;

// By infiniopSampleOrder_t. A filter that an engine lacks stands as in the engine that has it.
constexpr int32_t kOrders[][10] = {
    {kSigma, kTemperature, kTopH, kTopK, kTopP, kMinP, kTypical, kEpsilon, kEta, kXtc},
    {kSigma, kTemperature, kTopH, kMinP, kTopK, kTopP, kTypical, kEpsilon, kEta, kXtc},
    {kSigma, kTopH, kTopK, kTypical, kTopP, kMinP, kEpsilon, kEta, kXtc, kTemperature},
    // Top-p comes first here, so its nucleus is of the whole row. This is RandomSample's order.
    {kSigma, kTemperature, kTopP, kTopH, kTopK, kMinP, kTypical, kEpsilon, kEta, kXtc},
};

// A given uniform keys the other random numbers, so that it alone fixes the draw.
uint64_t key_of(const SampleParams &params) {
    if (params.random_source != INFINIOP_RANDOM_GIVEN)
        return seed_from(params.random_source, params.seed);
    uint32_t bits;
    std::memcpy(&bits, &params.uniform, sizeof bits);
    return bits & 0x7fffffff;
}

} // namespace

DrawRule rule_of(const SampleParams &params, int vocabulary) {
    const uint64_t key = key_of(params);
    const bool given = params.random_source == INFINIOP_RANDOM_GIVEN;
    DrawRule rule = {params,
                     given ? params.uniform : uniform_at(key, params.step, Purpose::kSample),
                     vocabulary};
    rule.min_keep_binds_top_k = !params.steps && params.order != INFINIOP_SAMPLE_ORDER_LLAMA_CPP;

    // A bit for each step that is on, and has not been met in the order.
    unsigned waiting = 0;
#pragma GCC unroll 16
    for (int step = 0; step < kStepKinds; ++step)
        waiting |= is_on(infiniopSampleStep_t(step), params) << step;
    if (waiting >> kXtc & 1 &&
        uniform_at(key, params.step, Purpose::kXtc) >= params.xtc_probability)
        waiting ^= 1 << kXtc;

    // The caller may rewrite the list meanwhile, so a step is taken once whatever that holds.
    infiniopSampleStep_t steps[kStepKinds];
    int count = 0;
    const int32_t *listed = params.steps ? params.steps : kOrders[params.order];
    const size_t length = params.steps ? params.steps_length : std::size(kOrders[0]);
    for (size_t i = 0; i < length; ++i) {
        const uint32_t step = read_once(listed[i]);
        if (step >= kStepKinds || !(waiting >> step & 1)) continue;
        waiting ^= 1 << step;
        steps[count++] = infiniopSampleStep_t(step);
    }

    // Edits that no filter precedes are made as the row is read. Penalties then come before DRY.
    int next = 0;
    const auto comes_first = [&](infiniopSampleStep_t step) {
        const bool leads = next < count && steps[next] == step;
        next += leads;
        return leads || waiting >> step & 1;
    };
    rule.penalties_first = comes_first(INFINIOP_STEP_PENALTIES);
    rule.dry_first = comes_first(INFINIOP_STEP_DRY);
    rule.step_count = int(std::copy(steps + next, steps + count, rule.steps) - rule.steps);
    return rule;
}

} // namespace infiniop
