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

bool is_on(infiniopSampleStep_t step, const SampleParams &params) {
    const auto inside_unit = [](float value) { return value > 0 && value < 1; };
    switch (step) {
    case INFINIOP_STEP_TEMPERATURE: return params.temperature != 1 || params.dynatemp_range > 0;
    case INFINIOP_STEP_TOP_K: return params.top_k > 0;
    case INFINIOP_STEP_TOP_P: return params.top_p < 1;
    case INFINIOP_STEP_MIN_P: return params.min_p > 0;
    case INFINIOP_STEP_TYPICAL_P: return params.typical_p < 1;
    case INFINIOP_STEP_TOP_N_SIGMA: return params.top_n_sigma > 0;
    case INFINIOP_STEP_XTC: return params.xtc_probability > 0 && params.xtc_threshold <= 0.5f;
    case INFINIOP_STEP_EPSILON_CUTOFF: return inside_unit(params.epsilon_cutoff);
    case INFINIOP_STEP_ETA_CUTOFF: return inside_unit(params.eta_cutoff);
    case INFINIOP_STEP_TOP_H: return params.top_h > 0;
    case INFINIOP_STEP_PENALTIES:
        return params.penalty_last_n != 0 &&
               (params.repetition_penalty != 1 || params.frequency_penalty != 0 ||
                params.presence_penalty != 0);
    case INFINIOP_STEP_DRY:
        return params.dry_multiplier > 0 && params.dry_base >= 1 && params.dry_penalty_last_n != 0;
    default: return false;
    }
}

DrawRule rule_of(const SampleParams &params, int vocabulary) {
    const uint64_t key = key_of(params);
    const bool given = params.random_source == INFINIOP_RANDOM_GIVEN;
    DrawRule rule = {params,
                     given ? params.uniform : uniform_at(key, params.step, Purpose::kSample),
                     vocabulary};
    rule.min_keep_binds_top_k = !params.steps && params.order != INFINIOP_SAMPLE_ORDER_LLAMA_CPP;

    // The caller may rewrite the list meanwhile, so a step is taken once whatever that holds.
    infiniopSampleStep_t steps[kStepKinds];
    int count = 0;
    const int32_t *listed = params.steps ? params.steps : kOrders[params.order];
    const size_t length = params.steps ? params.steps_length : std::size(kOrders[0]);
    const auto has = [&](infiniopSampleStep_t step) {
        return std::find(steps, steps + count, step) != steps + count;
    };
    for (size_t i = 0; i < length; ++i) {
        const auto step = infiniopSampleStep_t(read_once(listed[i]));
        if (!is_on(step, params) || has(step)) continue;
        if (step == INFINIOP_STEP_XTC &&
            uniform_at(key, params.step, Purpose::kXtc) >= params.xtc_probability)
            continue;
        steps[count++] = step;
    }

    // Edits that no filter precedes are made as the row is read. Penalties then come before DRY.
    int next = 0;
    const auto comes_first = [&](infiniopSampleStep_t step) {
        if (!has(step)) return is_on(step, params);
        const bool leads = steps[next] == step;
        next += leads;
        return leads;
    };
    rule.penalties_first = comes_first(INFINIOP_STEP_PENALTIES);
    rule.dry_first = comes_first(INFINIOP_STEP_DRY);
    rule.step_count = int(std::copy(steps + next, steps + count, rule.steps) - rule.steps);
    return rule;
}

} // namespace infiniop
