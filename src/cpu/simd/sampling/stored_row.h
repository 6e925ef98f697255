// A row of logits as the caller stores it.
#pragma once

#include "cpu/simd/base/half.h"
#include "cpu/simd/sampling/row.h"

#include <new>

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Takes the maxima of blocks, and keeps an eye out for NaN.
template <class Storage, class = void>
class BlockScanner {
    using V = Vec<Storage>;

public:
    INFINIOP_INLINE V maxima(const Storage *block) {
        // Vectors are taken in pairs, which halves the chains of dependent steps.
        V greatest{}, sum{};
        INFINIOP_UNROLL_BY(8)
        for (int i = 0; i < kGroupSize; i += 2) {
            const V a = in_register(load(block + i * kLanes<Storage>));
            const V b = in_register(load(block + (i + 1) * kLanes<Storage>));
            greatest = i == 0 ? max(a, b) : max(greatest, max(a, b));
            sum = in_register(i == 0 ? a + b : sum + (a + b));
        }
        sum_ += sum;
        return greatest;
    }
    // A sum is the cheapest way to carry a NaN along, but inf - inf makes one too.
    bool suspects_nan() const { return __builtin_isnan(reduce_sum(sum_)); }

private:
    V sum_{};
};

// Halves are compared as integers, twice as many at a time. The greatest of some is their greatest
// as signed integers or, if all are negative, their least as unsigned ones.
template <class Half>
class BlockScanner<Half, std::enable_if_t<kIsHalf<Half>>> {
    using Signed = Vec<int16_t>;
    using Unsigned = Vec<uint16_t>;

public:
    INFINIOP_INLINE Vec<float> maxima(const Half *block) {
        Signed greatest = load_as<Signed>(block);
        Unsigned least = Unsigned(greatest), most_negative = least;
        INFINIOP_UNROLL_BY(8)
        for (int i = 1; i < kGroupSize / 2; ++i) {
            const auto v = load_as<Unsigned>(block + i * kLanes<Half>);
            greatest = max(greatest, Signed(v));
            least = min(least, v);
            most_negative = max(most_negative, v);
        }
        most_positive_ = max(most_positive_, greatest);
        most_negative_ = max(most_negative_, most_negative);
        Half best[kLanes<Half>];
        const Signed bits = greatest >= 0 ? greatest : Signed(least);
        __builtin_memcpy(best, &bits, sizeof bits);
        return max(load(best), load(best + kLanes<float>));
    }
    bool suspects_nan() const {
        return reduce_max(most_positive_) > Half::kInfinityBits ||
               reduce_max(most_negative_) > (0x8000 | Half::kInfinityBits);
    }

private:
    Signed most_positive_{};
    Unsigned most_negative_{};
};

template <class Storage>
class StoredRow final : public RowOf<StoredRow<Storage>, RealOf<Storage>> {
    using Real = RealOf<Storage>;
    using Base = RowOf<StoredRow, Real>;
    using Base::kBlockSize, Base::blocks_, Base::maxima_, Base::top_;

public:
    StoredRow(const Storage *logits, int size, Real *maxima)
        : Base(size, maxima), logits_(logits), whole_blocks_(size / kBlockSize) {
        for (Storage &slot : last_block_)
            slot = kMinusInfinity<Storage>;
        __builtin_memcpy(last_block_, logits + whole_blocks_ * kBlockSize,
                         size % kBlockSize * sizeof(Storage));
    }

    // The first pass, which the others need.
    [[gnu::noinline]] void summarize() {
        BlockScanner<Storage> scanner;
        Vec<Real> top = splat(-kInfinity<Real>);
        for_stored_blocks([&, out = maxima_](int block, const Storage *from)
                              INFINIOP_INLINE_LAMBDA {
                                  const Vec<Real> maxima = scanner.maxima(from);
                                  store(out + block * kLanes<Real>, maxima);
                                  top = max(top, maxima);
                              });
        top_ = scanner.suspects_nan() && this->holds_nan() ? kNan<Real> : reduce_max(top);
    }

    // The first pass, for a row whose mass at a temperature of 1 is going to be estimated. Reading
    // it takes no time beside weighing it, so where that is possible one pass does both.
    void summarize_and_estimate() {
#ifdef __FMA__
        if constexpr (sizeof(Real) == 4)
            if (summarize_weighing()) return;
#endif
        summarize();
    }

    // Calls visit(block, data) on each.
    template <class Visit>
    INFINIOP_INLINE void for_stored_blocks(Visit visit) const {
        const Storage *from = logits_;
        for (int block = 0, whole = whole_blocks_, end = blocks_; block < end; ++block) {
            visit(block, block < whole ? from : last_block_);
            from += kBlockSize * (block < whole);
        }
    }

    Real at(int token) const override { return widen(logits_[token]); }

    const Storage *block_data(int block, Real * = nullptr) const {
        return block < whole_blocks_ ? logits_ + block * kBlockSize : last_block_;
    }

private:
    // The top is not yet known, so weights are relative to a whole power of two near the first
    // block's. Fused steps take x * rate apart without rounding it, so that costs no precision.
    // Returns false if the top turns out too far above, or the row is not finite enough.
    [[gnu::noinline]] bool summarize_weighing() {
        using V = Vec<Real>;
        const Real first = reduce_max(BlockScanner<Storage>().maxima(block_data(0)));
        if (!(__builtin_fabs(first) < 0x1p16)) return false;
        const Softmax<Real> weigh(0, 1, 1);
        const auto base = Real(int(first * weigh.rate()));
        const V rate = splat(weigh.rate()), shifter = splat(weigh.kShifter - base);
        const V least = splat(first - 64);
        const auto factors_of = [&](V x) INFINIOP_INLINE_LAMBDA {
            const V shifted = mul_add(x, rate, shifter);
            return weigh.template factors_at<true>(shifted, mul_add(x, rate, shifter - shifted));
        };
        V top = splat(first);
        Vec<double> total{};
        for_stored_blocks([&, out = maxima_](int block,
                                             const Storage *from) INFINIOP_INLINE_LAMBDA {
            V greatest = splat(-kInfinity<Real>), sums[2] = {};
            INFINIOP_UNROLL_BY(16)
            for (int i = 0; i < kGroupSize; ++i) {
                const V v = in_register(load(from + i * kLanes<Real>));
                const auto factors = factors_of(max(least, v)); // which passes a NaN on
                sums[i % 2] = in_register(mul_add(factors.fraction, factors.power, sums[i % 2]));
                greatest = in_register(max(greatest, v));
            }
            store(out + block * kLanes<Real>, greatest);
            top = max(top, greatest);
            total += fold_to_double(sums[0] + sums[1]);
        });
        top_ = reduce_max(top);
        const double sum = reduce_sum(total), unit = unit_for(this->size());
        if (!(top_ - first < 64 && sum > 0)) return false;
        // A mass has two roundings of its exponent that this lacks, which add up to 2^-23 of the
        // entropy at most, and its polynomial errs at other places.
        const auto best = factors_of(splat(top_));
        const double mass = sum / (best.fraction[0] * best.power[0]) * unit;
        this->note_estimate({top_, 1, unit}, {mass, 0x1p-18});
        return true;
    }

    const Storage *logits_;
    int whole_blocks_;
    Storage last_block_[kBlockSize]; // padded with -inf, so that no load leaves the row
};

// A row that a draw makes for itself, in an array of its scratch.
template <class Real>
class ScratchRow {
public:
    ScratchRow(Real *values, Real *maxima) : values_(values), maxima_(maxima) {}
    ScratchRow(const ScratchRow &) = delete;

    Real *data() const { return values_; }

    // The first `size` values as a row, in place of the one before.
    const Row<Real> &summarize(int size) {
        auto *row = new (&storage_) StoredRow<Real>(values_, size, maxima_);
        row->summarize();
        return *row;
    }

private:
    Real *values_, *maxima_;
    alignas(StoredRow<Real>) std::byte storage_[sizeof(StoredRow<Real>)];
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
