// Packed weights against x rounded to 8 bits. A lane is a row of weights, so nothing is shuffled or
// added across lanes. A pass takes a strip of weights along K against up to four rows of x. Each
// result is one chain of the same operations in any pass, so it does not depend on the other rows.
#pragma once

#include "cpu/simd/base/rows.h"
#include "cpu/simd/matmul/rounding.h"
#include "cpu/simd/packed/arithmetic.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

// A strip has two vectors of rows at least, which share each broadcast of x.
constexpr int kStripTiles = kTileVectors == 1 ? 2 : 1, kVectors = kStripTiles * kTileVectors;
constexpr int kPassRows = kIsFallback ? 1 : 4;
// Passes over many rows of x go along K in pieces of this many groups, or half as many again at the
// end, so that the unpacked strip stays in the L1 cache.
constexpr int kPieceGroups = 16, kLongestPiece = 24;

template <class Format, class Arithmetic>
class Product {
    static constexpr int kParts = Format::kParts, kPartWords = kGroupWords / kParts;
    static constexpr int kRun = Arithmetic::kSteps < kPartWords ? Arithmetic::kSteps : kPartWords;
    // If its sums fit with the bias left in, Q4_0 takes that off for nothing while scaling them.
    static constexpr bool kBiasLast =
        !Arithmetic::kFreeStart && Format::kBias != 0 && Format::kLargest < 16 && kParts == 1;
    static constexpr bool kStarts = Format::kBias != 0 && !kBiasLast;

public:
    // A group of x.
    struct Group {
        int8_t values[Arithmetic::kSigns ? 2 * kGroup : kGroup]; // or magnitudes, and then signs
        float scale;
        struct {
            int32_t start;
            float sum; // of the rounded values, times -kBias if kBiasLast
        } parts[kParts];
    };

    static void round(std::byte *out, const float *x, int64_t depth) {
        auto *group = reinterpret_cast<Group *>(out);
        for (int64_t first = 0; first < depth; first += kChunk) {
            const int count = int(min<int64_t>((depth - first) / kGroup, kGroups));
            RoundedChunk chunk;
            round_chunk(chunk, x + first, count);
            for (int i = 0; i < count; ++i)
                arrange(*group++, chunk.codes + i * kGroup, chunk.scale[i]);
        }
    }

    static void multiply(float *sums, int64_t sums_step, Weights w, const std::byte *x,
                         int64_t x_step, int count) {
        // A panel of x, a range of K for all its rows, stays in the L2 cache for all the strips.
        constexpr int64_t kPanelBytes = 192 << 10, kPieceBytes = kPieceGroups * sizeof(Group);
        const int64_t groups = w.depth / kGroup, tile_bytes = bytes_of(groups);
        const int64_t panel = max<int64_t>(kPanelBytes / kPieceBytes / count, 1) * kPieceGroups;
        Unpacked unpacked[kLongestPiece];
        int64_t begin = 0;
        do {
            const int64_t end = end_of(begin, panel, groups);
            for (int64_t row = 0; row < w.rows; row += kStripTiles * kPackedRows) {
                // Past the last tile, that one is repeated.
                const int64_t second = min<int64_t>(kPackedRows, w.rows - kPackedRows - row);
                const Strip strip = {w.row(row),
                                     second,
                                     second * w.row_step,
                                     bytes_of(end),
                                     kStripTiles * tile_bytes - bytes_of(end - begin),
                                     unpacked};
                multiply_strip(strip, {sums + row, sums_step, x, x_step, count}, begin, end);
            }
            begin = end;
        } while (begin < groups);
    }

private:
    struct Scales {
        Floats scale[kParts][kVectors], minimum[Format::kHasMinimum ? kParts : 0][kVectors];
    };
    // A group of a strip, as the first pass leaves it for the others.
    struct Unpacked {
        Bytes codes[kGroupWords][kVectors];
        Scales scales;
    };
    struct Strip {
        const std::byte *tile;
        int64_t second_row, second_offset; // of its second tile, if it has two
        // Where prefetching leaves the tile, and what it skips to reach the next strip's panel.
        int64_t panel_end, skip;
        Unpacked *unpacked;
    };
    // Rows of x, and their sums for a strip.
    struct Band {
        float *sums;
        int64_t sums_step;
        const std::byte *x;
        int64_t x_step;
        int count;
    };
    enum Source { kPacked, kPackedAndKeep, kUnpacked };

    INFINIOP_INLINE static int64_t bytes_of(uint64_t groups) {
        return groups / Format::kBlockGroups * Format::kTileBlockBytes;
    }
    // The end of `length` groups from `begin`, or `last` if little would be left.
    INFINIOP_INLINE static int64_t end_of(int64_t begin, int64_t length, int64_t last) {
        return last - begin <= length + kLongestPiece - kPieceGroups ? last : begin + length;
    }

    INFINIOP_INLINE static void arrange(Group &group, const int8_t *values, float scale) {
        constexpr int kLength = kGroup / kParts;
        if constexpr (Arithmetic::kSigns)
            Arithmetic::split(group.values, values);
        else
            __builtin_memcpy(group.values, values, kGroup);
        group.scale = scale;
        INFINIOP_UNROLL
        for (int i = 0; i < kParts; ++i, values += kLength) {
            if constexpr (kStarts)
                group.parts[i].start = Arithmetic::template start<kLength>(values);
            if constexpr (kBiasLast || Format::kHasMinimum)
                group.parts[i].sum = scale * float(PairSums::of<kLength>(values).total() *
                                                   (kBiasLast ? -Format::kBias : 1));
        }
    }

    INFINIOP_INLINE static void multiply_strip(const Strip &strip, Band all, int64_t begin,
                                               int64_t last) {
        // Q8_0 has nothing to unpack.
        constexpr bool kKeeps = Format::kBits < 8;
        do {
            const int64_t end = all.count > kPassRows ? end_of(begin, kPieceGroups, last) : last;
            for (Band band = all; band.count > 0; band.count -= kPassRows) {
                if (band.count < kPassRows && band.count == 1)
                    pass<1, kPacked>(strip, band, begin, end);
                else if (band.count < kPassRows && band.count == 2)
                    pass<kIsFallback ? 1 : 2, kPacked>(strip, band, begin, end);
                else if (kKeeps && band.count < all.count)
                    pass<kPassRows, kKeeps ? kUnpacked : kPacked>(strip, band, begin, end);
                else if (kKeeps && band.count > kPassRows)
                    pass<kPassRows, kKeeps ? kPackedAndKeep : kPacked>(strip, band, begin, end);
                else
                    pass<kPassRows, kPacked>(strip, band, begin, end);
                if (band.count <= kPassRows) break;
                band.sums += kPassRows * band.sums_step;
                band.x += kPassRows * band.x_step;
            }
            begin = end;
        } while (begin < last);
    }

    // Adds groups [begin, end) for the band's first kCount rows. If it has fewer, the last repeats.
    template <int kCount, Source kSource>
    [[gnu::noinline]] static void pass(const Strip &strip, const Band &band, int64_t begin,
                                       int64_t end) {
        const auto row_of = [&](int i) { return i < 3 ? i : min(i, band.count - 1); };
        const auto sums_at = [&](int i, int v) {
            return band.sums + row_of(i) * band.sums_step + v / kTileVectors * strip.second_row +
                   v % kTileVectors * kRowsInVector;
        };
        Pass<kCount> state;
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            state.x[i] = reinterpret_cast<const Group *>(band.x + row_of(i) * band.x_step) + begin;
        over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
            if (kCount == kPassRows) prefetch(sums_at(i, v), kCount * band.sums_step * 4);
            state.sums[i][v] = begin ? load(sums_at(i, v)) : Floats{};
        });
        if constexpr (kSource == kUnpacked) {
            for (const Unpacked *group = strip.unpacked; begin < end; ++begin, ++group)
                state.add(group->scales, [=](int word, int v) INFINIOP_INLINE_LAMBDA {
                    return group->codes[word][v];
                });
        } else {
            add_packed<kSource == kPackedAndKeep>(state, strip, bytes_of(begin), bytes_of(end));
        }
        over_tile<kCount, kVectors>(
            [&](int i, int v) INFINIOP_INLINE_LAMBDA { store(sums_at(i, v), state.sums[i][v]); });
    }

    template <bool kKeep, class State>
    INFINIOP_INLINE static void add_packed(State &state, const Strip strip, int64_t at,
                                           int64_t end) {
        constexpr int kBlockGroups = Format::kBlockGroups;
        for (Unpacked *kept = strip.unpacked; at < end; at += Format::kTileBlockBytes) {
            const auto block_of = [&](int v) {
                return strip.tile + v / kTileVectors * strip.second_offset + at;
            };
            Scales own[kBlockGroups];
            const auto scales_of = [&](int group) -> Scales & {
                return kKeep ? kept[group].scales : own[group];
            };
            if constexpr (kBlockGroups == 1)
                unpack_scales(&scales_of(0), 0, block_of(0), strip.second_offset);
            else
                unpack_many_scales(&scales_of(0), kKeep ? sizeof(Unpacked) : sizeof(Scales),
                                   block_of(0), strip.second_offset);
#pragma GCC unroll 1
            for (int group = 0; group < kBlockGroups; ++group) {
                prefetch_ahead(strip, at + group * (Format::kTileBlockBytes / kBlockGroups));
                const int offset = Format::kTileHeaderBytes + group * Format::kTileGroupBytes;
                state.add(scales_of(group), [&](int word, int v) INFINIOP_INLINE_LAMBDA {
                    const Bytes codes = codes_of<Format>(
                        block_of(v) + offset + v % kTileVectors * kVectorBytes, word);
                    if constexpr (kKeep) kept[group].codes[word][v] = codes;
                    return codes;
                });
            }
            if constexpr (kKeep) kept += kBlockGroups;
        }
    }

    // The Scales of a block's groups lie `step` bytes apart.
    INFINIOP_INLINE static void unpack_scales(Scales *out, int64_t step, const std::byte *block,
                                              int64_t second_offset) {
        INFINIOP_UNROLL
        for (int v = 0; v < kVectors; ++v) {
            const Header<Format> header = {block + v / kTileVectors * second_offset,
                                           v % kTileVectors * kRowsInVector};
            Format::scales(header, [=](int i, Floats scale, Floats minimum) INFINIOP_INLINE_LAMBDA {
                auto &scales = *reinterpret_cast<Scales *>(reinterpret_cast<std::byte *>(out) +
                                                           i / kParts * step);
                scales.scale[i % kParts][v] = scale;
                if constexpr (Format::kHasMinimum) scales.minimum[i % kParts][v] = minimum;
            });
        }
    }
    [[gnu::noinline]] static void
    unpack_many_scales(Scales *out, int64_t step, const std::byte *block, int64_t second_offset) {
        unpack_scales(out, step, block, second_offset);
    }

    // A group's worth of lines. Hardware prefetchers stop at each page's end.
    INFINIOP_INLINE static void prefetch_ahead(const Strip &strip, int64_t at) {
        constexpr int kDistance = 2048;
        constexpr int kLines = (Format::kTileBlockBytes / Format::kBlockGroups + 63) / 64;
        int64_t ahead = at + kDistance;
        if (ahead >= strip.panel_end) ahead += strip.skip;
        over_tile<kStripTiles, kLines>([&](int tile, int line) INFINIOP_INLINE_LAMBDA {
            prefetch(strip.tile, tile * strip.second_offset + ahead + 64 * line);
        });
    }

    template <int kCount>
    struct Pass {
        // Adds the next group, whose words are codes(word, vector).
        template <class Codes>
        INFINIOP_INLINE void add(const Scales &scales, Codes codes) {
            INFINIOP_UNROLL
            for (int part = 0; part < kParts; ++part) {
                Ints totals[kCount][kVectors] = {};
                INFINIOP_UNROLL
                for (int word = 0; word < kPartWords; word += kRun)
                    add_run(totals, part, part * kPartWords + word, codes);
                over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
                    const Floats total = __builtin_convertvector(totals[i][v], Floats),
                                 scale = scales.scale[part][v], step = splat(x[i]->scale);
                    Floats &sum = sums[i][v];
                    if constexpr (kBiasLast)
                        sum =
                            mul_add(mul_add(total, step, splat(x[i]->parts[part].sum)), scale, sum);
                    else
                        sum = mul_add(total, scale * step, sum);
                    if constexpr (Format::kHasMinimum)
                        sum = mul_add(scales.minimum[part][v], splat(x[i]->parts[part].sum), sum);
                });
                if constexpr (kCount * kVectors > 4 && kVectorBytes == 32) spill(sums);
            }
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i)
                ++x[i];
        }

        template <class Codes>
        INFINIOP_INLINE void add_run(Ints (&totals)[kCount][kVectors], int part, int first,
                                     Codes codes_of) const {
            using Sum = typename Arithmetic::Sum;
            const auto broadcast = [](const void *word) { return splat(load_as<int32_t>(word)); };
            Sum products[kCount][kVectors];
            INFINIOP_UNROLL
            for (int word = first; word < first + kRun; ++word) {
                Bytes codes[kVectors];
                INFINIOP_UNROLL
                for (int v = 0; v < kVectors; ++v)
                    codes[v] = in_register(codes_of(word, v));
                over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
                    const int8_t *values = x[i]->values + 4 * word;
                    if (word == first)
                        products[i][v] = kStarts ? Sum(broadcast(&x[i]->parts[part].start)) : Sum{};
                    products[i][v] =
                        Arithmetic::add(products[i][v], codes[v], Bytes(broadcast(values)),
                                        Bytes(broadcast(values + Arithmetic::kSigns * kGroup)));
                });
            }
            over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
                totals[i][v] += Arithmetic::total(products[i][v]);
            });
        }

        const Group *x[kCount];
        Floats sums[kCount][kVectors];
    };
};

template <class Format, class Arithmetic>
constexpr GemvKernel kKernel = {kGroups * sizeof(typename Product<Format, Arithmetic>::Group),
                                Product<Format, Arithmetic>::round,
                                Product<Format, Arithmetic>::multiply};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
