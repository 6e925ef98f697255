// A token's mass is its weight rounded to an integer. Sums of masses are exact, so no grouping of
// them, by vector width or otherwise, can change a token.
#pragma once

#include "cpu/simd/base/vec.h"
#include "ops/sampling_rule.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// 2^24 tokens of 2^45 each need more than 64 bits.
using Mass = __int128_t;

// The mass of a row's best token. A longer row needs finer masses, for their roundings to stay
// below 2.4e-7 in all.
inline double unit_for(int size) { return size <= kMostCoarseVocabulary ? 0x1p42 : 0x1p45; }

// Some tokens, and their mass.
struct Tally {
    int count;
    Mass mass;
};
INFINIOP_INLINE Tally operator+(Tally a, Tally b) { return {a.count + b.count, a.mass + b.mass}; }
INFINIOP_INLINE Tally operator-(Tally a, Tally b) { return {a.count - b.count, a.mass - b.mass}; }

// floor(share * mass), exactly, for a share in [0, 1].
inline Mass floor_share(float share, Mass mass) {
    const auto bits = bit_cast<uint32_t>(share);
    const int exponent = bits >> 23 & 0xff, digits = (bits & 0x7fffff) | (exponent ? 1 << 23 : 0);
    return digits * mass >> min(max(150 - exponent, 23), 120);
}
inline Mass ceil_share(float share, Mass mass) { return -floor_share(share, -mass); }

// Rounds to nearest even. Only a row that is being rewritten has weights that need the clamp.
template <class Real>
INFINIOP_INLINE int64_t mass_of_weight(Real weight) {
    return int64_t((min(max(double(weight), 0.0), 0x1p46) + 0x1p52) - 0x1p52);
}

// The passes take this many vectors at a time.
constexpr int kRunLength = 16;

// Rounds weights of up to 2^45 as mass_of_weight does, and adds them up.
template <class Real>
class MassSum {
    using Bits = Vec<std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>>;

public:
    // Takes a run.
    INFINIOP_INLINE void add(const Real *weights) {
        Bits high = high_, low = low_;
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kRunLength; ++i) {
            Vec<Real> rest = load(weights + i * kLanes<Real>);
            if constexpr (sizeof(Real) == 4) {
                const Vec<Real> coarse = rest + kCoarse;
                high = in_register(high + Bits(coarse));
                rest -= coarse - kCoarse;
            }
            low = in_register(low + Bits(rest + kFine));
        }
        high_ = high;
        low_ = low;
        pending_ += kRunLength;
        if (pending_ == 256) carry();
    }

    Mass total() {
        carry();
        return total_;
    }

private:
    // Adding one of these rounds a number, to a multiple of 2^23 or of 1, and leaves that multiple
    // in the low bits. A lane has room for 256 of them.
    static constexpr Real kCoarse = 0x1p46, kFine = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;

    [[gnu::noinline]] void carry() {
        const auto low = MaskOf<Vec<Real>>(low_ - Bits(splat(kFine)) * pending_);
        const Bits high = sizeof(Real) == 4 ? high_ - Bits(splat(kCoarse)) * pending_ : Bits{};
        uint64_t sum = 0;
        for (int lane = 0; lane < kLanes<Real>; ++lane)
            sum += (uint64_t(high[lane]) << 23) + uint64_t(int64_t(low[lane]));
        total_ += sum;
        high_ = low_ = Bits{};
        pending_ = 0;
    }

    Bits high_{}, low_{};
    unsigned pending_ = 0;
    Mass total_ = 0;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
