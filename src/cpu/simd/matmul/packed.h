// Packed weights against x rounded to 8 bits. A lane is a row of weights, so nothing is shuffled or
// added across lanes, and one kernel serves any number of rows of x.
#pragma once

#include "cpu/simd/matmul/integer_scheme.h"
#include "cpu/simd/matmul/rounded_matvec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Four codes to a word, for what has no better instruction.
template <int kCodeBits>
struct QuadArithmetic {
    using Sum = Ints;
    INFINIOP_INLINE static Sum add(Sum sum, Ints w, Ints x) {
        return pinned(sum + widened(code_products<kCodeBits>(Bytes(w), Bytes(x))));
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};

// kBias is what the codes exceed their values by. For 8 bits, a bias of 128 makes them unsigned.
template <int kBits, int kBias, class Arithmetic, int kVectors, int kCount>
INFINIOP_INLINE void packed_dots(float *sums, int64_t sums_step, Weights w, int64_t first,
                                 const std::byte *x, int64_t x_step) {
    constexpr int kStep = kLanes<float>, kScaleBytes = kPackedRows * sizeof(F16),
                  kWordBytes = kPackedRows * 4, kGroupBytes = kScaleBytes + kBits * kWordBytes;
    // A pass is one or two tiles, or a part of one. Past the last tile, that is repeated.
    const std::byte *tiles[] = {w.row(first / kPackedRows * kPackedRows),
                                w.row(min(first + kPackedRows, w.rows - kPackedRows))};
    const int lane = kVectors * kStep < kPackedRows ? first % kPackedRows : 0;
    const int64_t ahead = kPrefetchBytes, tile_bytes = w.depth / kGroup * kGroupBytes;
    constexpr int kTiles = (kVectors * kStep + kPackedRows - 1) / kPackedRows;

    Floats totals[kVectors][kCount] = {};
    for (int64_t group = 0, at = 0; at < tile_bytes; ++group, at += kGroupBytes) {
        const auto place = [&](int v, int offset, int lane_bytes) {
            return tiles[v * kStep / kPackedRows] + at + offset +
                   (lane + v * kStep % kPackedRows) * lane_bytes;
        };
        const auto chunk = [&](int i) {
            return reinterpret_cast<const BiasedChunk *>(x + i * x_step) +
                   uint64_t(group) / kGroups;
        };
        const int index = uint64_t(group) % kGroups;
        const int64_t next = at + ahead + (at + ahead < tile_bytes ? 0 : (kTiles - 1) * tile_bytes);
        over_tile<kTiles, (kGroupBytes + 63) / 64>([&](int tile, int line) INFINIOP_INLINE_LAMBDA {
            prefetch(tiles[tile], next + 64 * line);
        });

        typename Arithmetic::Sum products[kVectors][kCount] = {};
        over_tile<kBits, 8 / kBits>([&](int word, int half) INFINIOP_INLINE_LAMBDA {
            Ints codes[kVectors];
            INFINIOP_UNROLL
            for (int v = 0; v < kVectors; ++v) {
                const auto stored =
                    load_as<Vec<uint16_t>>(place(v, kScaleBytes + word * kWordBytes, 4));
                codes[v] = Ints(kBits == 4 ? Bytes(stored >> 4 * half) & 15
                                           : Bytes(stored) ^ uint8_t(kBias));
            }
            over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
                const int8_t *values =
                    chunk(i)->codes + index * kGroup + half * kPieceBytes + 4 * word;
                products[v][i] =
                    Arithmetic::add(products[v][i], codes[v], splat(load_as<int32_t>(values)));
            });
        });
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            const Ints total =
                Arithmetic::total(products[v][i]) - (kBias ? chunk(i)->bias[0][index] : 0);
            const Floats scale = load(reinterpret_cast<const F16 *>(place(v, 0, sizeof(F16))));
            totals[v][i] = mul_add(__builtin_convertvector(total, Floats),
                                   scale * chunk(i)->scale[index], totals[v][i]);
        });
    }
    over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
        if (first + v * kStep < w.rows)
            store(sums + i * sums_step + first + v * kStep, totals[v][i]);
    });
}

template <int kBits, int kBias, class Arithmetic>
void packed_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                   int count) {
    for_count(count, [&](auto n) {
        // Eight sums in registers. With few rows of x, two tiles are also two streams from memory.
        constexpr int kCount = decltype(n)::value;
        constexpr int kVectors = kCount > 2 || kLanes<float> == kPackedRows ? 2 : 4;
        for (int64_t first = 0; first < w.rows; first += kVectors * kLanes<float>)
            packed_dots<kBits, kBias, Arithmetic, kVectors, kCount>(sums, sums_step, w, first, x,
                                                                    x_step);
    });
}

template <int kBits, int kBias, class Arithmetic>
constexpr MatVecKernel kPackedKernel = {sizeof(BiasedChunk), round_row<kBias, false>,
                                        packed_matvec<kBits, kBias, Arithmetic>};

inline MatVecKernel packed_kernel(infiniDtype_t dtype) {
    const bool nibbles = dtype == INFINI_DTYPE_Q4_0_PACKED;
#ifdef __AVX512F__
    if (__builtin_cpu_supports("avx512vnni"))
        return nibbles ? kPackedKernel<4, 8, VnniArithmetic<int8_t>>
                       : kPackedKernel<8, 128, VnniArithmetic<int8_t>>;
#endif
#ifdef __AVX2__
    using ForNibbles = ByteArithmetic<4>;
#else
    using ForNibbles = QuadArithmetic<4>;
#endif
    return nibbles ? kPackedKernel<4, 8, ForNibbles> : kPackedKernel<8, 0, QuadArithmetic<8>>;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
