// A stored row as seen through a mask, bias and penalties. It is never copied: a block is edited
// when a pass opens it. The group maxima are first taken over the tokens that are neither forbidden
// nor edited, and then each edited token raises its own group's.
#pragma once

#include "cpu/simd/sampling/edits.h"
#include "cpu/simd/sampling/stored_row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Storage>
class EditedRow final : public RowOf<EditedRow<Storage>, RealOf<Storage>> {
    using Real = RealOf<Storage>;
    using V = Vec<Real>;
    using Base = RowOf<EditedRow, Real>;
    using Base::kBlockSize, Base::blocks_, Base::maxima_;
    static constexpr int kBlockWords = kBlockSize / 32;

public:
    // `mask` is NULL, or has a bit for each of the first `size` tokens, where this row ends.
    EditedRow(StoredRow<Storage> &stored, int size, const uint32_t *mask, const Edits &edits,
              Real *maxima)
        : Base(size, maxima), stored_(stored), mask_(mask), edits_(edits) {
        const int first = (blocks_ - 1) * kBlockWords;
        __builtin_memset(spare_words_, mask ? 0 : 0xff, sizeof spare_words_);
        if (!mask) return;
        for (int i = 0; i < kBlockWords && (first + i) * 32 < size; ++i)
            spare_words_[i] = mask[first + i];
    }

    // Summarizes the stored row too, in the same pass.
    Real summarize() override {
        const Real stored_top = stored_.summarize(
            [out = maxima_, words = untouched(0), end = blocks_](int block, auto *from, V all) {
                if (block >= end) return;
                store(out + block * kLanes<Real>,
                      masked_maxima(from, words + block * kBlockWords, all));
            });
        if (__builtin_isnan(stored_top) && this->holds_nan()) return kNan<Real>;
        edits_.for_biased([&](int token, size_t) { admit(token, true); });
        const bool can_raise = edits_.penalties_can_raise();
        edits_.for_penalized([&](int token, size_t) { admit(token, can_raise); });

        V top = splat(-kInfinity<Real>);
        INFINIOP_UNROLL_BY(4)
        for (int block = 0; block < blocks_; ++block)
            top = max(top, load(maxima_ + block * kLanes<Real>));
        return reduce_max(top);
    }

    Real at(int token) const override {
        if (bit(edits_.untouched(), token)) return stored_.at(token);
        return allows(token) ? edits_.apply(token, stored_.at(token)) : -kInfinity<Real>;
    }

    [[gnu::noinline]] void fetch(int block, Real *out) const override {
        const Storage *from = stored_.block_data(block);
        const uint32_t *words = allowed(block);
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kBlockSize; i += kLanes<Real>)
            store(out + i, masked(from, words, i));
        for (int word = 0; word < kBlockWords; ++word) {
            for (uint32_t bits = words[word] & ~untouched(block)[word]; bits; bits &= bits - 1) {
                const int i = word * 32 + __builtin_ctz(bits);
                out[i] = edits_.apply(block * kBlockSize + i, out[i]);
            }
        }
    }

    template <class Visit>
    INFINIOP_INLINE void for_vectors(int block, Visit visit) const {
        alignas(V) Real values[kBlockSize];
        fetch(block, values);
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kBlockSize; i += kLanes<Real>)
            visit(load(values + i));
    }

private:
    const uint32_t *allowed(int block) const {
        return mask_ && block < blocks_ - 1 ? mask_ + block * kBlockWords : spare_words_;
    }
    const uint32_t *untouched(int block) const { return edits_.untouched() + block * kBlockWords; }

    static bool bit(const uint32_t *words, int token) {
        return words[token >> 5] >> (token & 31) & 1;
    }
    bool allows(int token) const { return !mask_ || bit(mask_, token); }

    // The vector at from[i], with -inf for each token whose bit in `words` is 0.
    INFINIOP_INLINE static V masked(const Storage *from, const uint32_t *words, int i) {
        return select_by_bits(words[i / 32], i % 32, load(from + i), splat(-kInfinity<Real>));
    }

    // `all` are the maxima of the stored block.
    INFINIOP_INLINE static V masked_maxima(const Storage *from, const uint32_t *words, V all) {
        static constexpr uint32_t kAllSet[] = {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u};
        static_assert(kBlockWords * 4 <= sizeof kAllSet);
        if (__builtin_memcmp(words, kAllSet, kBlockWords * 4) == 0) return all;
        V greatest = masked(from, words, 0);
        INFINIOP_UNROLL_BY(16)
        for (int i = kLanes<Real>; i < kBlockSize; i += kLanes<Real>)
            greatest = max(greatest, masked(from, words, i));
        return greatest;
    }

    // Most edits lower a token that was below its group's maximum, and need not be worked out.
    INFINIOP_INLINE void admit(unsigned token, bool can_raise) {
        if (!allows(token)) return;
        Real &greatest = maxima_[token / kBlockSize * kLanes<Real> + token % kLanes<Real>];
        const Real logit = stored_.at(token);
        if (can_raise || logit > greatest) greatest = max(greatest, edits_.apply(token, logit));
    }

    StoredRow<Storage> &stored_;
    const uint32_t *mask_;
    const Edits &edits_;
    // The mask of the last block, so that no load leaves the mask; without a mask, for every block.
    uint32_t spare_words_[kBlockWords];
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
