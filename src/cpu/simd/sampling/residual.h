// Draws, in the order of ids, from what a target distribution has beyond a draft's.
#pragma once

#include "cpu/simd/base/half.h"
#include "ops/sampling_rule.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Storage>
class Residual {
    using Real = RealOf<Storage>;
    using V = Vec<Real>;

public:
    // Without a draft, only the token `excluded` loses its share. A draft has 0 past its end.
    Residual(const Storage *target, int size, const Storage *draft, int draft_size, int excluded)
        : target_(target), draft_(draft), excluded_(draft ? -1 : excluded), size_(size),
          draft_size_(draft_size) {}

    // One pass weighs kParts parts of the row; only the part that is drawn is read again.
    int32_t draw(float uniform) {
        constexpr int kParts = 256;
        const int length = (size_ / kParts / 64 + 1) * 64;
        double masses[kParts], total = 0;
        int parts = 0;
        for (int first = 0; first < size_; first += length) {
            masses[parts] = sum(first, min(first + length, size_));
            total += masses[parts];
            ++parts;
        }
        if (reduce_sum(invalid_) != 0 || !(total <= kLargest<double>)) return kRowHasNan;
        if (total == 0) return kRowHasNoCandidate;

        double goal = uniform * total;
        const int first = length * passing(parts, goal, [&](int part) { return masses[part]; });
        V lanes{};
        return first + passing(min(length, size_ - first), goal, [&](int i) {
                   if (i % kLanes<Real> == 0) lanes = shares(first + i);
                   return double(lanes[i % kLanes<Real>]);
               });
    }

private:
    // The shares are added in the same order whatever the width of a vector, so that all
    // instruction sets draw one token: in 16 columns, each of which moves to F64 after 16 terms.
    double sum(int begin, int end) {
        constexpr int kColumns = 16, kVectors = kColumns / kLanes<Real>;
        double totals[kColumns] = {};
        while (begin < end) {
            V runs[kVectors] = {};
            for (const int stop = min(begin + 16 * kColumns, end); begin < stop;
                 begin += kColumns) {
                INFINIOP_UNROLL
                for (int i = 0; i < kVectors; ++i)
                    runs[i] += shares(begin + i * kLanes<Real>);
            }
            Real columns[kColumns];
            __builtin_memcpy(columns, runs, sizeof columns);
            for (int column = 0; column < kColumns; ++column)
                totals[column] += columns[column];
        }
        for (int half = kColumns / 2; half > 0; half /= 2)
            for (int column = 0; column < half; ++column)
                totals[column] += totals[column + half];
        return totals[0];
    }

    // The first item whose running sum passes `goal`, or else the last that has any mass. It leaves
    // `goal` relative to that item's start.
    template <class Mass>
    static int passing(int count, double &goal, Mass mass_of) {
        int chosen = 0;
        double mass = 0;
        for (int i = 0; i < count; ++i) {
            const double next = mass_of(i);
            if (next == 0) continue;
            goal -= mass;
            chosen = i;
            mass = next;
            if (goal < mass) break;
        }
        return chosen;
    }

    [[gnu::noinline]] static V last_vector(const Storage *row, int size, int first) {
        return first < size ? load_partial(row + first, size - first) : V{};
    }

    INFINIOP_INLINE V checked(const Storage *row, int size, int first) {
        const V v =
            first + kLanes<Real> <= size ? load(row + first) : last_vector(row, size, first);
        invalid_ |= ~((v >= 0) & (v <= kLargest<Real>));
        return v;
    }

    INFINIOP_INLINE V shares(int first) {
        const V target = checked(target_, size_, first);
        if (draft_) return max(target - checked(draft_, draft_size_, first), V{});
        return lane_indices<MaskOf<V>>() == excluded_ - first ? V{} : target;
    }

    const Storage *target_, *draft_;
    int excluded_, size_, draft_size_;
    MaskOf<V> invalid_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
