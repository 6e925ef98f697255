// Packed weights against x rounded to 8 bits. A lane is a row of weights, so nothing is shuffled or
// added across lanes, and one kernel serves any number of rows of x.
#pragma once

#include "cpu/simd/matmul/integer_scheme.h"
#include "cpu/simd/matmul/rounded_gemv.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Four codes to a word, for what has no better instruction.
template <int kCodeBits>
struct QuadArithmetic {
    using Sum = Ints;
    INFINIOP_INLINE static Sum add(Sum sum, Ints w, Ints x) {
        return in_register(sum + widened(code_products<kCodeBits>(Bytes(w), Bytes(x))));
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};

// A tile is kPackedRows rows. Each of its groups has their F16 scales, then kBits words of codes
// for each row, a word of every row at a time.
template <int kBits>
struct PackedFormat {
    static constexpr int kWords = kBits, kFields = 8 / kBits;
    static constexpr int kScaleBytes = kPackedRows * sizeof(F16), kWordBytes = kPackedRows * 4;
    static constexpr int kGroupBytes = kScaleBytes + kWords * kWordBytes;

    // `scales` and `codes` read a vector of rows, from `row` on.
    INFINIOP_INLINE static Floats scales(const std::byte *group, int row) {
        return load(reinterpret_cast<const F16 *>(group) + row);
    }
    // The codes exceed their values by kBias. A byte of 4-bit codes has two fields.
    template <int kBias>
    INFINIOP_INLINE static Ints codes(const std::byte *group, int row, int word, int field) {
        const auto stored =
            load_as<Vec<uint16_t>>(group + kScaleBytes + word * kWordBytes + 4 * row);
        if constexpr (kBits == 4)
            return Ints(Bytes(stored >> 4 * field) & 15);
        else
            return Ints(Bytes(stored) ^ uint8_t(kBias));
    }
};

// kVectors vectors of rows of weights, which are two tiles or one or a part of one, against kCount
// rows of x.
template <class Format, int kBias, class Arithmetic, int kVectors, int kCount>
class PackedDots {
    static constexpr int kRows = kVectors * kLanes<float>;
    static constexpr int kTiles = (kRows + kPackedRows - 1) / kPackedRows;

public:
    // Past the last tile of `w`, that one is repeated.
    INFINIOP_INLINE PackedDots(Weights w, int64_t first)
        : tiles_{w.row(first / kPackedRows * kPackedRows),
                 w.row(min(first + kPackedRows, w.rows - kPackedRows))},
          first_row_(kRows < kPackedRows ? first % kPackedRows : 0),
          tile_bytes_(w.depth / kGroup * Format::kGroupBytes) {}

    INFINIOP_INLINE void add_group(uint64_t group, const std::byte *x, int64_t x_step) {
        const int64_t at = group * Format::kGroupBytes;
        const int index = group % kGroups;
        const auto chunk = [&](int i) {
            return reinterpret_cast<const BiasedChunk *>(x + i * x_step) + group / kGroups;
        };
        prefetch_ahead_of(at);

        typename Arithmetic::Sum products[kVectors][kCount] = {};
        over_tile<Format::kWords, Format::kFields>([&](int word, int field) INFINIOP_INLINE_LAMBDA {
            Ints codes[kVectors];
            INFINIOP_UNROLL
            for (int v = 0; v < kVectors; ++v)
                codes[v] = Format::template codes<kBias>(tile_of(v) + at, row_of(v), word, field);
            const int column = index * kGroup + field * kPieceBytes + 4 * word;
            over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
                const Ints values = splat(load_as<int32_t>(chunk(i)->codes + column));
                products[v][i] = Arithmetic::add(products[v][i], codes[v], values);
            });
        });
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            Ints total = Arithmetic::total(products[v][i]);
            if constexpr (kBias != 0) total -= chunk(i)->bias[0][index];
            const Floats scale =
                Format::scales(tile_of(v) + at, row_of(v)) * chunk(i)->scale[index];
            sums_[v][i] = mul_add(__builtin_convertvector(total, Floats), scale, sums_[v][i]);
        });
    }

    INFINIOP_INLINE Floats sums(int v, int i) const { return sums_[v][i]; }

private:
    INFINIOP_INLINE const std::byte *tile_of(int v) const {
        return tiles_[v * kLanes<float> / kPackedRows];
    }
    INFINIOP_INLINE int row_of(int v) const { return first_row_ + v * kLanes<float> % kPackedRows; }

    // Near a tile's end, this moves on to the tile that the next pass reads in its place.
    INFINIOP_INLINE void prefetch_ahead_of(int64_t at) const {
        int64_t ahead = at + kPrefetchBytes;
        if (ahead >= tile_bytes_) ahead += (kTiles - 1) * tile_bytes_;
        constexpr int kLines = (Format::kGroupBytes + 63) / 64;
        over_tile<kTiles, kLines>([&](int tile, int line) INFINIOP_INLINE_LAMBDA {
            prefetch(tiles_[tile], ahead + 64 * line);
        });
    }

    const std::byte *tiles_[2];
    int first_row_;
    int64_t tile_bytes_;
    Floats sums_[kVectors][kCount] = {};
};

template <class Format, int kBias, class Arithmetic>
void packed_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                 int count) {
    for_count(count, [&](auto n) {
        // Eight sums in registers. With few rows of x, two tiles are also two streams from memory.
        constexpr int kCount = decltype(n)::value, kStep = kLanes<float>;
        constexpr int kVectors = kCount > 2 || kStep == kPackedRows ? 2 : 4;
        for (int64_t first = 0; first < w.rows; first += kVectors * kStep) {
            PackedDots<Format, kBias, Arithmetic, kVectors, kCount> dots(w, first);
            for (int64_t group = 0; group < w.depth / kGroup; ++group)
                dots.add_group(group, x, x_step);
            over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
                const int64_t row = first + v * kStep;
                if (row < w.rows) store(sums + i * sums_step + row, dots.sums(v, i));
            });
        }
    });
}

template <class Format, int kBias, class Arithmetic>
constexpr GemvKernel kPackedKernel = {sizeof(BiasedChunk), round_row<kBias, false>,
                                      any_count<packed_gemv<Format, kBias, Arithmetic>>};

template <int kBits>
GemvKernel packed_kernel(Tag<PackedFormat<kBits>>) {
    using Format = PackedFormat<kBits>;
    constexpr int kToUnsigned = 1 << (kBits - 1);
#ifdef __AVX512F__
    if (__builtin_cpu_supports("avx512vnni"))
        return kPackedKernel<Format, kToUnsigned, VnniArithmetic<int8_t>>;
#endif
#ifdef __AVX2__
    using ForNibbles = ByteArithmetic<4>;
#else
    using ForNibbles = QuadArithmetic<4>;
#endif
    if constexpr (kBits == 4)
        return kPackedKernel<Format, kToUnsigned, ForNibbles>;
    else
        return kPackedKernel<Format, 0, QuadArithmetic<8>>;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
