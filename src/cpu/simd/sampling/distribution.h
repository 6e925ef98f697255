// A row's final distribution, and what can be reported of it.
#pragma once

#include "cpu/ops/sampling_kernels.h"
#include "cpu/simd/sampling/row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The softmax of the first `count` ranks. They are the tokens above `least`, and those equal to it
// up to the id `last_token`.
template <class Real>
struct Distribution {
    float logprob(Real logit) const {
        const double distance = logit == top ? 0 : (double(logit) - top) / temperature;
        return float(distance - __builtin_log(mass));
    }

    Real top;
    float temperature;
    double mass; // where the top weighs 1
    int count;
    Real least;
    int last_token;
};

// Lists up to `room` ranks of `leading`, with their logprobs under `whole`. Returns their number.
template <class Real>
int list_candidates(const Row<Real> &row, const Distribution<Real> &leading,
                    const Distribution<Real> &whole, Candidate *out, int room) {
    const int most = min(leading.count, room);
    int count = 0;
    row.for_blocks_reaching(leading.least, [&](int block) {
        Real values[Row<Real>::kBlockSize];
        row.fetch(block, values);
        for (int i = 0; i < Row<Real>::kBlockSize; i += kLanes<Real>) {
            uint32_t lanes = lanes_at_least(load(values + i), splat(leading.least));
            for (; lanes && count < most; lanes &= lanes - 1) {
                const Real logit = values[i + __builtin_ctz(lanes)];
                const int token = block * Row<Real>::kBlockSize + i + __builtin_ctz(lanes);
                if (logit > leading.least || token <= leading.last_token)
                    out[count++] = {logit, whole.logprob(logit), token};
            }
        }
        return count == most;
    });
    return count;
}

template <class Real>
void write_probs(const Row<Real> &row, const Distribution<Real> &kept, float *probs) {
    using V = Vec<Real>;
    constexpr int kBlockSize = Row<Real>::kBlockSize;
    const Softmax<Real> weigh(kept.top, kept.temperature);
    const Real scale = Real(1 / (kept.mass * weigh(kept.top)));
    // Softmax gives no weight below its least, so what has that little gets 0.
    const Real negligible = kept.top == kInfinity<Real> ? 0 : Real(weigh(-kInfinity<Real>));
    int written = 0;
    row.for_blocks_reaching(kept.least, [&](int block) {
        Real values[kBlockSize];
        float shares[kBlockSize];
        row.fetch(block, values);
        const int first = block * kBlockSize, length = min(kBlockSize, row.size() - first);
        for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
            const V v = load(values + i), weight = weigh(v);
            const auto in_time = lane_indices<MaskOf<V>>() <= kept.last_token - first - i;
            const auto chosen =
                ((v > kept.least) | ((v == kept.least) & in_time)) & (weight > negligible);
            const auto share =
                __builtin_convertvector(chosen ? weight * scale : V{}, Vec<float, kLanes<Real>>);
            __builtin_memcpy(shares + i, &share, sizeof share);
        }
        __builtin_memset(probs + written, 0, (first - written) * sizeof(float));
        __builtin_memcpy(probs + first, shares, length * sizeof(float));
        written = first + length;
        return false;
    });
    __builtin_memset(probs + written, 0, (row.size() - written) * sizeof(float));
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
