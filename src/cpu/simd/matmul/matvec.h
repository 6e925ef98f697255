// A few rows of x against weights that are read once, in order, straight from memory.
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/rounding.h"
#include "cpu/simd/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Hardware prefetchers stop at each page's end and are slow to start again.
constexpr int kPrefetchBytes = 2048;

INFINIOP_INLINE void prefetch_ahead(const void *at, int64_t bytes = kPrefetchBytes) {
    __builtin_prefetch(reinterpret_cast<const void *>(uintptr_t(at) + bytes));
}

// Calls body(count) with the count, from 1 to 4, as a constant.
template <class Body>
INFINIOP_INLINE void for_count(int count, Body body) {
    switch (count) {
    case 1: return body(std::integral_constant<int, 1>{});
    case 2: return body(std::integral_constant<int, 2>{});
    case 3: return body(std::integral_constant<int, 3>{});
    default: return body(std::integral_constant<int, 4>{});
    }
}

// kRows rows of weights at once share the loads of x. Each has a single chain of sums, so a result
// is the same whichever rows it is computed beside.
template <int kRows, int kCount, class T>
void float_dots(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step) {
    constexpr int kStep = kLanes<float>, kLine = 64 / sizeof(T);
    for (int64_t first = 0; first < w.rows; first += kRows) {
        const T *rows[kRows];
        for (int r = 0; r < kRows; ++r)
            rows[r] = reinterpret_cast<const T *>(w.data + min(first + r, w.rows - 1) * w.row_step);
        Floats totals[kRows][kCount] = {};
        const auto add = [&](auto span) INFINIOP_INLINE_LAMBDA {
            INFINIOP_UNROLL
            for (int r = 0; r < kRows; ++r) {
                const Floats weights = span.of(rows[r]);
                INFINIOP_UNROLL
                for (int i = 0; i < kCount; ++i)
                    totals[r][i] =
                        mul_add(weights, span.of(reinterpret_cast<const float *>(x + i * x_step)),
                                totals[r][i]);
            }
        };
        int64_t at = 0;
        for (; at + kLine <= w.depth; at += kLine) {
            // Near the end of these rows, on to the next ones.
            const int64_t left = (w.depth - at) * int64_t(sizeof(T)),
                          ahead = min<int64_t>(kPrefetchBytes / 2, w.depth * sizeof(T));
            INFINIOP_UNROLL
            for (int r = 0; r < kRows; ++r)
                prefetch_ahead(rows[r] + at,
                               left > ahead ? ahead
                                            : ahead + kRows * w.row_step - w.depth * sizeof(T));
            INFINIOP_UNROLL
            for (int i = 0; i < kLine; i += kStep)
                add(WholeSpan{at + i});
        }
        for (; at + kStep <= w.depth; at += kStep)
            add(WholeSpan{at});
        if (at < w.depth) add(ShortSpan{at, w.depth - at});
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; ++r) {
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i)
                if (first + r < w.rows) sums[i * sums_step + first + r] = reduce_sum(totals[r][i]);
        }
    }
}

template <class T>
void float_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                  int count) {
    // Twelve sums leave four of sixteen registers for the factors.
    for_count(count, [&](auto n) {
        float_dots<(n() < 4 ? 4 : 3), n(), T>(sums, sums_step, w, x, x_step);
    });
}

// Quantised weights against F32 activations.
template <class Format>
void exact_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                  int count) {
    constexpr int64_t kPart = 8 * kChunk;
    alignas(64) float weights[kPart];
    for (int64_t row = 0; row < w.rows; ++row) {
        for (int i = 0; i < count; ++i)
            sums[i * sums_step + row] = 0;
        for (int64_t first = 0; first < w.depth; first += kPart) {
            const int64_t length = min(kPart, w.depth - first);
            dequantise<Format>(
                weights, w.data + row * w.row_step + first / kChunk * Format::kChunkBytes, length);
            for (int i = 0; i < count; ++i) {
                const float *values = reinterpret_cast<const float *>(x + i * x_step) + first;
                sums[i * sums_step + row] +=
                    accumulate<float, 1>(length, [&](auto span,
                                                     Floats *sum) INFINIOP_INLINE_LAMBDA {
                        *sum = mul_add(span.of(+weights), span.of(values), *sum);
                    }).values[0];
            }
        }
    }
}

inline void round_row(std::byte *out, const float *x, int64_t depth) {
    auto *chunk = reinterpret_cast<RoundedChunk *>(out);
    for (int64_t first = 0; first < depth; first += kChunk)
        round_chunk(*chunk++, x + first, int(min<int64_t>((depth - first) / kGroup, kGroups)));
}

// A group's integer products stay in eight lanes; only a row's end adds those up.
template <class Format, int kCount>
class RoundedDots {
    using Sums = Part<float>;
    static constexpr int kWidth = kPartLength / 4, kChains = kCount == 1 ? 4 : 2;

public:
    INFINIOP_INLINE void add(const uint8_t *chunk, const std::byte *x, int64_t x_step, int groups) {
        const auto rounded = [=](int i) -> const RoundedChunk & {
            return *reinterpret_cast<const RoundedChunk *>(x + i * x_step);
        };
        Scales own, joint[kCount];
        Format::scales(own, chunk, groups);
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i) {
            for (int at = 0; at < kGroups; at += kWidth) {
                const auto part = [=](const float *values) { return load_as<Sums>(values + at); };
                const auto scale = [&](float *out, const float *values) {
                    const Sums product = part(values) * part(rounded(i).scale);
                    __builtin_memcpy(out + at, &product, sizeof product);
                };
                scale(joint[i].scale, own.scale);
                if constexpr (Format::kSplit) scale(joint[i].second, own.second);
                if constexpr (kHasOffsets<Format>)
                    sums_[i][1] = mul_add(part(own.second), part(rounded(i).sum), sums_[i][1]);
            }
        }
        spill(joint);
        for_groups(groups, [&](int group) INFINIOP_INLINE_LAMBDA {
            INFINIOP_UNROLL
            for (int part = 0; part < kParts; ++part) {
                const Codes codes = Format::codes(chunk, group, part);
                INFINIOP_UNROLL
                for (int i = 0; i < kCount; ++i) {
                    const Codes values =
                        load_as<Codes>(rounded(i).codes + group * kGroup + part * kPartLength);
                    const auto products = quad_products<!kHasOffsets<Format>>(codes, values);
                    Sums &sum = sums_[i][group % kChains];
                    sum = mul_add(__builtin_convertvector(products, Sums),
                                  scale_of(joint[i], group, part), sum);
                }
            }
        });
    }

    INFINIOP_INLINE float total(int i) const {
        Sums sum = sums_[i][0];
        INFINIOP_UNROLL
        for (int chain = 1; chain < kChains; ++chain)
            sum += sums_[i][chain];
        return reduce_sum(sum);
    }

private:
    INFINIOP_INLINE static Sums scale_of(const Scales &scales, int group, int part) {
        const Sums lower = splat_part(scales.scale[group]);
        if constexpr (!Format::kSplit)
            return lower;
        else
            return lane_indices<Part<int32_t>>() + part * kWidth < 4
                       ? lower
                       : splat_part(scales.second[group]);
    }

    Sums sums_[kCount][kChains] = {};
};

template <class Format>
void rounded_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                    int count) {
    for_count(count, [&](auto n) {
        for (int64_t row = 0; row < w.rows; ++row) {
            RoundedDots<Format, n()> dots;
            const auto *chunk = reinterpret_cast<const uint8_t *>(w.data + row * w.row_step);
            const std::byte *values = x;
            for (int64_t left = w.depth; left > 0;
                 left -= kChunk, chunk += Format::kChunkBytes, values += sizeof(RoundedChunk)) {
                INFINIOP_UNROLL
                for (int line = 0; line < Format::kChunkBytes; line += 64)
                    prefetch_ahead(chunk + line);
                left >= kChunk ? dots.add(chunk, values, x_step, kGroups)
                               : dots.add(chunk, values, x_step, int(left / kGroup));
            }
            INFINIOP_UNROLL
            for (int i = 0; i < decltype(n)::value; ++i)
                sums[i * sums_step + row] = dots.total(i);
        }
    });
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
