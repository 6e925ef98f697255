// A few rows of x against weights that are read once, in order, straight from memory.
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/rounding.h"
#include "cpu/simd/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Hardware prefetchers stop at each page's end and are slow to start again.
constexpr int kPrefetchBytes = 2048;

INFINIOP_INLINE void prefetch_ahead(const void *at, int64_t bytes) {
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

// kRows rows of weights, from `first`, share the loads of x. Each sum is a single chain, so it is
// the same whichever rows it is computed beside. ahead(bytes) is where to prefetch, that far into a
// row.
template <int kRows, int kCount, class T, class Ahead>
INFINIOP_INLINE void float_dots(float *sums, int64_t sums_step, Weights w, int64_t first,
                                const std::byte *x, int64_t x_step, Ahead ahead) {
    constexpr int kStep = kLanes<float>, kLine = 64 / sizeof(T);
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
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; ++r)
            prefetch_ahead(rows[r], ahead(at * int64_t(sizeof(T))));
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

// Twelve sums leave four of sixteen registers for the factors.
template <class T>
void float_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                  int count) {
    const int64_t row_bytes = w.depth * sizeof(T),
                  lead = min<int64_t>(kPrefetchBytes / 2, row_bytes);
    if (count <= 4)
        return for_count(count, [&](auto n) {
            constexpr int kCount = decltype(n)::value, kRows = kCount < 4 ? 4 : 3;
            const int64_t to_next = kRows * w.row_step - row_bytes;
            for (int64_t first = 0; first < w.rows; first += kRows)
                float_dots<kRows, kCount, T>(sums, sums_step, w, first, x, x_step, [=](int64_t at) {
                    return at + lead + (at + lead < row_bytes ? 0 : to_next);
                });
        });

    // Up to eight: two passes over rows that are in the cache, each fetching half of the next rows.
    for (int64_t first = 0; first < w.rows; first += 3) {
        for (int pass = 0, done = 0; pass < 2; ++pass, done = count / 2) {
            const int64_t half = 3 * w.row_step + pass * row_bytes / 2;
            for_count(pass ? count - done : count / 2, [&](auto n) {
                float_dots<3, decltype(n)::value, T>(sums + done * sums_step, sums_step, w, first,
                                                     x + done * x_step, x_step,
                                                     [=](int64_t at) { return half + (at >> 1); });
            });
        }
    }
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
    // The products of the two sides' scales, for each row of x.
    using Joint = Scales[kCount];

    // The first step for a chunk, which also adds what its offsets contribute.
    INFINIOP_INLINE void join(Joint &joint, const uint8_t *chunk, const std::byte *x,
                              int64_t x_step, int groups) {
        Scales own;
        Format::scales(own, chunk, groups);
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i) {
            const RoundedChunk &rounded = chunk_at(x + i * x_step);
            for (int at = 0; at < kGroups; at += kWidth) {
                const auto part = [=](const float *values) { return load_as<Sums>(values + at); };
                const auto scale = [&](float *out, const float *values) {
                    const Sums product = part(values) * part(rounded.scale);
                    __builtin_memcpy(out + at, &product, sizeof product);
                };
                scale(joint[i].scale, own.scale);
                if constexpr (Format::kSplit) scale(joint[i].second, own.second);
                if constexpr (kHasOffsets<Format>)
                    sums_[i][1] = mul_add(part(own.second), part(rounded.sum), sums_[i][1]);
            }
        }
    }

    INFINIOP_INLINE void add(const Joint &joint, const uint8_t *chunk, const std::byte *x,
                             int64_t x_step, int groups) {
        for_groups(groups, [&](int group) INFINIOP_INLINE_LAMBDA {
            INFINIOP_UNROLL
            for (int part = 0; part < kParts; ++part) {
                const Codes codes = Format::codes(chunk, group, part);
                INFINIOP_UNROLL
                for (int i = 0; i < kCount; ++i) {
                    const Codes values = load_as<Codes>(chunk_at(x + i * x_step).codes +
                                                        group * kGroup + part * kPartLength);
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
    static const RoundedChunk &chunk_at(const std::byte *x) {
        return *reinterpret_cast<const RoundedChunk *>(x);
    }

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
            using Dots = RoundedDots<Format, decltype(n)::value>;
            Dots dots;
            const auto *chunks = reinterpret_cast<const uint8_t *>(w.data + row * w.row_step);
            // The scales of several chunks come first: their long latency would hold up each one.
            // Q8_0 waits for memory instead, and does better reading it at an even pace.
            constexpr int kAtOnce = Format::kChunkBytes > kChunk ? 1 : 8;
            typename Dots::Joint joints[kAtOnce];
            const auto process = [&](int64_t first, int length, int groups) INFINIOP_INLINE_LAMBDA {
                const uint8_t *chunk = chunks + first * Format::kChunkBytes;
                const std::byte *values = x + first * sizeof(RoundedChunk);
#pragma GCC unroll 1
                for (int i = 0; i < length; ++i)
                    dots.join(joints[i], chunk + i * Format::kChunkBytes,
                              values + i * sizeof(RoundedChunk), x_step, groups);
                spill(joints);
#pragma GCC unroll 1
                for (int i = 0; i < length;
                     ++i, chunk += Format::kChunkBytes, values += sizeof(RoundedChunk)) {
                    INFINIOP_UNROLL
                    for (int line = 0; line < Format::kChunkBytes; line += 64)
                        prefetch_ahead(chunk + line,
                                       kPrefetchBytes + kAtOnce * Format::kChunkBytes);
                    dots.add(joints[i], chunk, values, x_step, groups);
                }
            };
            const int64_t whole = w.depth / kChunk;
            for (int64_t first = 0; first < whole; first += kAtOnce)
                process(first, int(min<int64_t>(kAtOnce, whole - first)), kGroups);
            if (w.depth % kChunk) process(whole, 1, int(w.depth % kChunk / kGroup));
            INFINIOP_UNROLL
            for (int i = 0; i < decltype(n)::value; ++i)
                sums[i * sums_step + row] = dots.total(i);
        }
    });
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
