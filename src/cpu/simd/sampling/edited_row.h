// A stored row as seen through its mask and edits. It is never copied: a block is edited when a
// pass opens it. The group maxima are first taken over the tokens that are neither forbidden nor
// edited, and then each edited token raises its own group's.
#pragma once

#include "cpu/simd/sampling/edits.h"
#include "cpu/simd/sampling/stored_row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Storage>
class EditedRow final : public RowOf<EditedRow<Storage>, RealOf<Storage>> {
    using Real = RealOf<Storage>;
    using V = Vec<Real>;
    using Base = RowOf<EditedRow, Real>;
    using Base::kBlockSize, Base::blocks_, Base::maxima_, Base::top_;
    static constexpr int kBlockWords = kBlockSize / 32;

public:
    // Summarizes this row and, in the same pass, the stored one.
    EditedRow(StoredRow<Storage> &stored, const Edits &edits, EditStage stage, Real *maxima)
        : Base(stored.size(), maxima), stored_(stored), edits_(edits), stage_(stage) {
        stored.summarize([maxima, words = edits.untouched](int block, auto *from, V all) {
            store(maxima + block * kLanes<Real>,
                  masked_maxima(from, words + block * kBlockWords, all));
        });
        if (__builtin_isnan(stored.top()) && this->holds_nan()) return;
        admit_edits();

        V top = splat(-kInfinity<Real>);
        INFINIOP_UNROLL_BY(4)
        for (int block = 0; block < blocks_; ++block)
            top = max(top, load(maxima + block * kLanes<Real>));
        top_ = reduce_max(top);
    }

    Real at(int token) const override {
        if (bit(edits_.untouched, token)) return stored_.at(token);
        return bit(edits_.edited, token) ? edited(token) : -kInfinity<Real>;
    }

    [[gnu::noinline]] const Real *block_data(int block, Real *out) const {
        const Storage *from = stored_.block_data(block);
        uint32_t words[kBlockWords];
        __builtin_memcpy(words, edits_.untouched + block * kBlockWords, sizeof words);
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kBlockSize; i += kLanes<Real>)
            store(out + i, masked(from, words, i));
        for (int word = 0; word < kBlockWords; ++word) {
            for (uint32_t bits = edits_.edited[block * kBlockWords + word]; bits;
                 bits &= bits - 1) {
                const int i = word * 32 + __builtin_ctz(bits);
                out[i] = edited(block * kBlockSize + i);
            }
        }
        return out;
    }

private:
    static bool bit(const uint32_t *words, int token) {
        return words[token >> 5] >> (token & 31) & 1;
    }
    INFINIOP_INLINE Real edited(int token) const {
        return stage_.apply(edits_.list[edits_.places[token]], stored_.at(token));
    }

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
    void admit_edits() {
        const bool can_raise = stage_.penalties_can_raise();
        for (int i = 0; i < edits_.count; ++i) {
            const Edit &edit = edits_.list[i];
            const unsigned token = edit.token;
            Real &greatest = maxima_[token / kBlockSize * kLanes<Real> + token % kLanes<Real>];
            const Real logit = stored_.at(token);
            if (can_raise || edit.bias > 0 || logit > greatest)
                greatest = max(greatest, stage_.apply(edit, logit));
        }
    }

    const StoredRow<Storage> &stored_;
    const Edits &edits_;
    EditStage stage_;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
