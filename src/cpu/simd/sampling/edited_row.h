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
    // Makes the first pass. The stored row need not have had its own.
    EditedRow(const StoredRow<Storage> &stored, const Edits &edits, EditStage stage, Real *maxima)
        : Base(stored.size(), maxima), stored_(stored), edits_(edits), stage_(stage) {
        if (take_untouched_maxima() && this->holds_nan()) return;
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
            store(out + i, masked(load(from + i), words, i));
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

    // A block's logits from the i-th on, with -inf for each whose bit in `words` is 0.
    INFINIOP_INLINE static V masked(V logits, const uint32_t *words, int i) {
        return select_by_bits(words[i / 32], i % 32, logits, splat(-kInfinity<Real>));
    }

    // Returns whether the stored row may hold a NaN.
    [[gnu::noinline]] bool take_untouched_maxima() {
        static constexpr uint32_t kAllSet[] = {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u};
        static_assert(kBlockWords * 4 <= sizeof kAllSet);
        BlockScanner<Storage> scanner;
        V sum{};
        stored_.for_stored_blocks([&, out = maxima_, untouched = edits_.untouched](
                                      int block, const Storage *from) INFINIOP_INLINE_LAMBDA {
            const uint32_t *words = untouched + block * kBlockWords;
            if (__builtin_memcmp(words, kAllSet, kBlockWords * 4) == 0)
                return store(out + block * kLanes<Real>, scanner.maxima(from));
            V greatest{}, own{};
            INFINIOP_UNROLL_BY(8)
            for (int i = 0; i < kBlockSize; i += 2 * kLanes<Real>) {
                const V a = in_register(load(from + i));
                const V b = in_register(load(from + i + kLanes<Real>));
                const V pair = max(masked(a, words, i), masked(b, words, i + kLanes<Real>));
                greatest = i == 0 ? pair : max(greatest, pair);
                own = in_register(i == 0 ? a + b : own + (a + b));
            }
            sum += own;
            store(out + block * kLanes<Real>, greatest);
        });
        return scanner.suspects_nan() || __builtin_isnan(reduce_sum(sum));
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
