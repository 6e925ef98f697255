// A stored row as seen through a mask, bias and penalties. It is never copied: a block is edited
// when a pass opens it, and the group maxima are mended where an edit changes them.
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
    // `mask` is NULL, or has a bit for each of the `size` tokens.
    EditedRow(const Storage *logits, int size, const uint32_t *mask, const Edits &edits,
              Real *maxima)
        : Base(size, maxima), stored_(logits, size, maxima), mask_(mask), edits_(edits) {
        const int first = (blocks_ - 1) * kBlockWords;
        if (mask) __builtin_memcpy(last_words_, mask + first, ((size + 31) / 32 - first) * 4);
    }

    Real summarise() override {
        if (mask_) {
            if (summarise_masked() && this->holds_nan()) return kNan<Real>;
        } else if (__builtin_isnan(stored_.summarise())) {
            return kNan<Real>;
        }
        edits_.for_biased([&](int token, size_t) { mend(token, true); });
        const bool can_raise = edits_.penalties_can_raise();
        edits_.for_penalised([&](int token, size_t) { mend(token, can_raise); });

        V top = splat(-kInfinity<Real>);
#pragma GCC unroll 4
        for (int block = 0; block < blocks_; ++block)
            top = max(top, load(maxima_ + block * kLanes<Real>));
        return reduce_max(top);
    }

    Real at(int token) const override {
        if (mask_ && !(mask_[token >> 5] >> (token & 31) & 1)) return -kInfinity<Real>;
        const Real logit = stored_.at(token);
        return edits_.has(token) ? edits_.apply(token, logit) : logit;
    }

    [[gnu::noinline]] void fetch(int block, Real *out) const override {
        if (mask_) {
            const auto vector = masked_vectors(block);
#pragma GCC unroll 16
            for (int i = 0; i < kGroupSize; ++i)
                store(out + i * kLanes<Real>, vector(i));
        } else {
            stored_.fetch(block, out);
        }
        // A forbidden token is -inf by now, which no edit changes.
        for (int word = 0; word < kBlockWords; ++word) {
            for (uint32_t bits = edits_.bits()[block * kBlockWords + word]; bits;
                 bits &= bits - 1) {
                const int i = word * 32 + __builtin_ctz(bits);
                out[i] = edits_.apply(block * kBlockSize + i, out[i]);
            }
        }
    }

    template <class Visit>
    INFINIOP_INLINE void for_vectors(int block, Visit visit) const {
        alignas(V) Real values[kBlockSize];
        fetch(block, values);
#pragma GCC unroll 16
        for (int i = 0; i < kBlockSize; i += kLanes<Real>)
            visit(load(values + i));
    }

private:
    // A function from i to the block's i-th vector, with -inf where the mask forbids.
    INFINIOP_INLINE auto masked_vectors(int block) const {
        const Storage *from = stored_.block_data(block);
        const uint32_t *words = block < blocks_ - 1 ? mask_ + block * kBlockWords : last_words_;
        return [=](int i) {
            const int first = i * kLanes<Real>;
            return select_by_bits(words[first / 32], first % 32, load(from + first),
                                  splat(-kInfinity<Real>));
        };
    }

    // Returns whether there may be a NaN.
    bool summarise_masked() {
        BlockScanner<Real> scanner;
        Real *out = maxima_;
        for (int block = 0, end = blocks_; block < end; ++block, out += kLanes<Real>)
            store(out, scanner.maxima_of(masked_vectors(block)));
        return scanner.suspects_nan();
    }

    // Most edits lower a token that was not its group's maximum, and need not even be worked out.
    INFINIOP_INLINE void mend(unsigned token, bool can_raise) {
        const int block = token / kBlockSize;
        Real &greatest = maxima_[block * kLanes<Real> + token % kLanes<Real>];
        if (stored_.at(token) == greatest && edits_.claim(block)) {
            // This sets the whole block right, once and for all.
            alignas(V) Real values[kBlockSize];
            fetch(block, values);
            store(maxima_ + block * kLanes<Real>, BlockScanner<Real>().maxima(values));
        } else if (can_raise) {
            greatest = max(greatest, at(token));
        }
    }

    StoredRow<Storage> stored_;
    const uint32_t *mask_;
    const Edits &edits_;
    uint32_t last_words_[kBlockWords] = {}; // so that no load leaves the mask
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
