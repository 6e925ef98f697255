// A distribution over a row's tokens, and what can be reported of it.
#pragma once

#include "cpu/ops/sampling_kernels.h"
#include "cpu/simd/sampling/row.h"
#include "ops/reproducible_math.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// A place in the ranking, which goes by logit and then by id.
template <class Real>
struct Place {
    Real logit;
    int token;
};

// The softmax of the ranks from `first` to `last`.
template <class Real>
class Distribution {
    using V = Vec<Real>;
    using Mask = MaskOf<V>;
    static constexpr int kBlockSize = Row<Real>::kBlockSize;

public:
    // In `mass`, the first rank weighs 1.
    Distribution(const Row<Real> &row, Place<Real> first, Place<Real> last, float temperature,
                 double mass)
        : row_(row), first_(first), last_(last), temperature_(temperature), mass_(mass),
          log_mass_(reproducible_log(mass)) {}

    double logprob_of(Real logit) const {
        const double distance = logit == first_.logit ? 0 : double(logit) - first_.logit;
        return distance / temperature_ - log_mass_;
    }

    double logprob(int token) const {
        const Real logit = row_.at(token);
        return contains(splat(logit), token)[0] ? logprob_of(logit) : -kInfinity<double>;
    }

    // From 1.
    int rank(int token) const {
        Distribution ahead = *this;
        ahead.last_ = {max(row_.at(token), -kLargest<Real>), token};
        Mask count{};
        ahead.for_vectors([&](int, V, Mask kept) { count -= kept; });
        return int(reduce_sum(count));
    }

    // Lists up to `room` tokens, with their logprobs under `whole`. Returns their number.
    int list(const Distribution &whole, Candidate *out, int room) const {
        int count = 0;
        for_vectors([&](int first, V v, Mask kept) {
            for (uint32_t lanes = mask_bits(kept); lanes && count < room; lanes &= lanes - 1) {
                const int lane = __builtin_ctz(lanes);
                out[count++] = {v[lane], float(whole.logprob_of(v[lane])), first + lane};
            }
        });
        return count;
    }

    // Sets the tokens' bits in words that are 0.
    void write_bits(uint32_t *words) const {
        for_vectors([&](int first, V, Mask kept) {
            if (first < row_.size()) words[first / 32] |= mask_bits(kept) << first % 32;
        });
    }

    void write_probs(float *probs) const {
        write_by_probs(probs, 0.0f, [](V probabilities) { return probabilities; });
    }

    // Writes value(probabilities) for the tokens that it holds, and `rest` for the others.
    template <class Out, class Value>
    void write_by_probs(Out *out, Out rest, Value value) const {
        const bool infinite = first_.logit == kInfinity<Real>;
        const Softmax<Real> weigh(infinite ? 0 : first_.logit, temperature_, 1);
        const Real scale = Real(1 / mass_);
        // Softmax gives no weight below its least, so what has that little gets 0.
        const V negligible = weigh(splat(-kInfinity<Real>));
        write(out, rest, [&](const Real *logits, Real *found) INFINIOP_INLINE_LAMBDA {
            weigh.write_exponents(
                found, [=](int i) { return infinite ? V{} : load(logits + i * kLanes<Real>); });
            for (int i = 0; i < kBlockSize; i += kLanes<Real>)
                store(found + i, weigh.weight_at(load(found + i)));
            for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
                const V weight = load(found + i);
                store(found + i, value(weight > negligible ? weight * scale : V{}));
            }
        });
    }

    // Writes -inf for the tokens that it lacks. `out` may be the row's own values.
    template <class Out>
    void write_logits(Out *out, Real divisor) const {
        write(out, -kInfinity<Out>, [=](const Real *logits, Real *found) {
            for (int i = 0; i < kBlockSize; i += kLanes<Real>)
                store(found + i, load(logits + i) / divisor);
        });
    }

private:
    // values_of(logits, found) gives a block's values.
    template <class Out, class ValuesOf>
    void write(Out *out, Out rest, ValuesOf values_of) const {
        int written = 0;
        const auto fill_to = [&](int end) {
            for (; written + kLanes<Out> <= end; written += kLanes<Out>)
                store(out + written, splat(rest));
            for (; written < end; ++written)
                out[written] = rest;
        };
        const Distribution kept = *this; // which the stores cannot reach
        row_.for_blocks_reaching(last_.logit, [&](int block) INFINIOP_INLINE_LAMBDA {
            alignas(V) Real buffer[kBlockSize], found[kBlockSize];
            Out results[kBlockSize];
            const Real *logits = row_.fetch(block, buffer);
            values_of(logits, found);
            const int first = block * kBlockSize, length = min(kBlockSize, row_.size() - first);
            for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
                const Mask held = kept.contains(load(logits + i), first + i);
                const auto result = __builtin_convertvector(
                    held ? load(found + i) : splat(Real(rest)), Vec<Out, kLanes<Real>>);
                __builtin_memcpy(results + i, &result, sizeof result);
            }
            fill_to(first);
            __builtin_memcpy(out + first, results, length * sizeof(Out));
            written = first + length;
            return false;
        });
        fill_to(row_.size());
    }

    // For the logits of the tokens from `token` on.
    INFINIOP_INLINE Mask contains(V v, int token) const {
        const Mask tokens = lane_indices<Mask>() + token;
        return ((v < first_.logit) | ((v == first_.logit) & (tokens >= first_.token))) &
               ((v > last_.logit) | ((v == last_.logit) & (tokens <= last_.token)));
    }

    // Calls visit(first token, logits, which of them it holds), skipping blocks that have none.
    template <class Visit>
    INFINIOP_INLINE void for_vectors(Visit visit) const {
        row_.for_blocks_reaching(last_.logit, [&](int block) {
            alignas(V) Real buffer[kBlockSize];
            const Real *values = row_.fetch(block, buffer);
            for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
                const V v = load(values + i);
                visit(block * kBlockSize + i, v, contains(v, block * kBlockSize + i));
            }
            return false;
        });
    }

    const Row<Real> &row_;
    Place<Real> first_, last_;
    float temperature_;
    double mass_, log_mass_;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
