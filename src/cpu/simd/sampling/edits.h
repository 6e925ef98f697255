// A request's bias and penalties, by token. Beyond a bit for each token, setting them up takes time
// in proportion to their number: of the array of entries, only the edited ones are ever touched.
#pragma once

#include "core/read_once.h"
#include "cpu/simd/base/vec.h"

#include <infiniop/ops/sample.h>

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

class Edits {
public:
    // The memory that edits take, for rows of up to `size` tokens. Each bit of a mask has an entry.
    static size_t bytes(int size) {
        return words_for(size) * 4 + size_t(size + 31) / 32 * 32 * sizeof(Entry);
    }

    static bool any_in(const infiniopSampleParams_t &params) {
        return params.bias_length > 0 || history_length(params) > 0 || prompt_length(params) > 0;
    }

    // Tokens from `size` on are padding, and their edits are dropped.
    Edits(const infiniopSampleParams_t &params, int size, std::byte *memory)
        : params_(params), size_(size), untouched_(reinterpret_cast<uint32_t *>(memory)),
          entries_(reinterpret_cast<Entry *>(untouched_ + words_for(size))) {
        const size_t masked = params.mask ? size_t(size + 31) / 32 : 0;
        if (masked) __builtin_memcpy(untouched_, params.mask, masked * 4);
        __builtin_memset(untouched_ + masked, masked ? 0 : 0xff, (words_for(size) - masked) * 4);
        const auto clear = [this](int32_t count) {
            return [this, count](int token, size_t) {
                untouched_[token >> 5] &= ~(1u << (token & 31));
                entries_[token] = {0, count};
            };
        };
        for_biased(clear(kUnseen));
        for_penalized(clear(0));
        for_each(params.history, history_length(params),
                 [&](int token, size_t) { entries_[token].count += 1u; });
        for_biased([&](int token, size_t i) {
            entries_[token].bias = float(add(entries_[token].bias, params.bias_values[i]));
        });
    }

    // A bit for each token, set if it is neither forbidden nor edited; up to a whole last block.
    const uint32_t *untouched() const { return untouched_; }

    // An edited token's logit: worked out in F64 and rounded once. Finite stays finite.
    template <class Real>
    INFINIOP_INLINE Real apply(int token, Real logit) const {
        const Entry entry = entries_[token];
        double value = add(logit, entry.bias);
        if (!(__builtin_fabs(logit) <= kLargest<Real> && __builtin_fabs(entry.bias) <= __FLT_MAX__))
            return Real(value);
        if (entry.count != kUnseen) {
            const double penalty = params_.repetition_penalty;
            value = value > 0 ? value / penalty : value * penalty;
        }
        if (entry.count > 0)
            value -= entry.count * double(params_.frequency_penalty) + params_.presence_penalty;
        return Real(min<double>(max<double>(value, -kLargest<Real>), kLargest<Real>));
    }

    bool penalties_can_raise() const {
        return params_.repetition_penalty < 1 || params_.frequency_penalty < 0 ||
               params_.presence_penalty < 0;
    }

    // Both call visit(token, index), as often as the request names the token.
    template <class Visit>
    void for_biased(Visit visit) const {
        for_each(params_.bias_tokens, params_.bias_length, visit);
    }
    template <class Visit>
    void for_penalized(Visit visit) const {
        for_each(params_.prompt, prompt_length(params_), visit);
        for_each(params_.history, history_length(params_), visit);
    }

private:
    static constexpr int32_t kUnseen = -1;
    struct Entry {
        float bias;
        int32_t count; // in the history; 0 if the token is only in the prompt
    };

    // The bits take whole cache lines, which are whole blocks too.
    static size_t words_for(int size) { return size_t(size + 511) / 512 * 16; }

    // 0 where no penalty would use them.
    static size_t prompt_length(const infiniopSampleParams_t &params) {
        return params.repetition_penalty != 1 ? params.prompt_length : 0;
    }
    static size_t history_length(const infiniopSampleParams_t &params) {
        const bool used = params.repetition_penalty != 1 || params.frequency_penalty != 0 ||
                          params.presence_penalty != 0;
        return used ? params.history_length : 0;
    }

    // -inf overrules +inf, but not NaN.
    static double add(double value, double bias) {
        const double sum = value + bias;
        return sum != sum && value == value ? -kInfinity<double> : sum;
    }

    template <class Visit>
    INFINIOP_INLINE void for_each(const int32_t *tokens, size_t length, Visit visit) const {
        const uint32_t size = size_;
        for (size_t i = 0; i < length; ++i) {
            const int32_t token = read_once(tokens[i]);
            if (uint32_t(token) < size) visit(token, i);
        }
    }

    const infiniopSampleParams_t &params_;
    int size_;
    uint32_t *untouched_;
    Entry *entries_;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
