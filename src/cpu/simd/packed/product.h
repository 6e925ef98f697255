// Packed weights against x rounded to 8 bits. A lane is a row of weights, so nothing is shuffled or
// added across lanes. A pass takes strips of weights along K against up to four rows of x. Each
// result is one chain of the same operations in any pass, so it does not depend on the other rows.
#pragma once

#include "cpu/simd/base/rows.h"
#include "cpu/simd/packed/group.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

constexpr int kPassRows = kIsFallback ? 1 : 4;
// A single pass reads this many strips by turns. On Zen 3, a core draws a third more from
// memory with four streams as with one.
constexpr int kStreams = kIsFallback ? 1 : 4 / kStripTiles;
// Several passes go along K in pieces of this many groups, or a few more at the end, so that the
// unpacked strip stays in the L1 cache.
constexpr int kPieceGroups = kVectorBytes == 32 ? 32 : 16, kLongestPiece = kPieceGroups + kGroups;

// One tile, or two if a vector has all the rows of one.
struct Strip {
    const std::byte *tiles[kStripTiles];
    int64_t rows[kStripTiles]; // the first of each
};

// The strips of a block of weights. Each tile of a strip adjoins that of the next.
struct Strips {
    INFINIOP_INLINE explicit Strips(Weights weights)
        : w(weights), count((w.rows / kPackedRows + kStripTiles - 1) / kStripTiles) {}

    // A strip that lacks a second tile repeats its first.
    INFINIOP_INLINE Strip operator[](int64_t index) const {
        Strip strip;
        for (int i = 0; i < kStripTiles; ++i) {
            const int64_t row = (index + i * count) * kPackedRows;
            strip.rows[i] = row < w.rows ? row : index * kPackedRows;
            strip.tiles[i] = w.data + strip.rows[i] * w.row_step;
        }
        return strip;
    }

    Weights w;
    int64_t count;
};

// Rows of x, and their sums.
struct Band {
    // A pass of four may have only three rows, and then repeats the last.
    INFINIOP_INLINE int row(int i) const { return i < 3 ? i : min(i, count - 1); }
    INFINIOP_INLINE float *sums_of(const Strip &strip, int i, int v) const {
        return sums + row(i) * sums_step + strip.rows[v / kTileVectors] +
               v % kTileVectors * kRowsInVector;
    }
    INFINIOP_INLINE Band from(int first) const {
        return {sums + first * sums_step, sums_step, x + first * x_step, x_step, count - first};
    }

    float *sums;
    int64_t sums_step;
    const std::byte *x;
    int64_t x_step;
    int count;
};

// Groups along K.
struct Range {
    // The first `length`, or all if little would be left.
    INFINIOP_INLINE Range front(int64_t length) const {
        return {begin, end - begin <= length + kLongestPiece - kPieceGroups ? end : begin + length};
    }

    int64_t begin, end;
};

// A cursor at one group of several rows of x.
template <class Group, int kCount>
struct RowsOfX {
    INFINIOP_INLINE RowsOfX(const Band &band, Range range) {
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            at[i] =
                reinterpret_cast<const Group *>(band.x + band.row(i) * band.x_step) + range.begin;
    }
    INFINIOP_INLINE void advance() {
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            ++at[i];
    }

    const Group *at[kCount];
};

// Sums go on from where an earlier range of K left them.
template <int kCount>
INFINIOP_INLINE void load_sums(Floats (&sums)[kCount][kVectors], const Strip &strip,
                               const Band &band, Range range) {
    over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
        sums[i][v] = range.begin ? load(band.sums_of(strip, i, v)) : Floats{};
    });
}
template <int kCount>
INFINIOP_INLINE void store_sums(const Floats (&sums)[kCount][kVectors], const Strip strip,
                                const Band &band) {
    over_tile<kCount, kVectors>(
        [&](int i, int v) INFINIOP_INLINE_LAMBDA { store(band.sums_of(strip, i, v), sums[i][v]); });
}

// A piece of a strip, as its first pass leaves it for the others. A single pass has only scales
// here, a block's for each stream.
template <class Kernel>
struct Unpacked {
    Bytes codes[kLongestPiece][kGroupWords][kVectors];
    typename Kernel::Scales
        scales[kLongestPiece < kStreams * kGroups ? kStreams * kGroups : kLongestPiece];
};

// Takes all but the last one or two of the band's rows, if those are left over. Returns the rest.
template <class Kernel>
[[gnu::noinline]] Band later_passes(const Unpacked<Kernel> &piece, const Strip strip, Band band,
                                    Range range) {
    for (; 2 * band.count > kPassRows; band = band.from(kPassRows)) {
        over_tile<kPassRows, kStripTiles>([&](int i, int tile) INFINIOP_INLINE_LAMBDA {
            prefetch(band.sums_of(strip, i, tile * kTileVectors),
                     kPassRows * band.sums_step * int64_t(sizeof(float)));
        });
        Floats sums[kPassRows][kVectors];
        load_sums(sums, strip, band, range);
        RowsOfX<typename Kernel::Group, kPassRows> x(band, range);
        for (int64_t group = 0; group < range.end - range.begin; ++group, x.advance())
            Kernel::add(sums, x.at, piece.scales[group],
                        [&](int word, int v)
                            INFINIOP_INLINE_LAMBDA { return piece.codes[group][word][v]; });
        store_sums(sums, strip, band);
    }
    return band;
}

// How a pass goes through packed weights.
struct Reading {
    const Strip *strips;
    int streams;
    bool keeps; // all that it unpacks
    // It prefetches `distance` bytes ahead, and from `end` on, `skip` more.
    int64_t distance, end, skip;
};

template <class Format, class Arithmetic>
class Product {
    using Kernel = GroupKernelOf<Format, Arithmetic>;
    using Group = typename Kernel::Group;
    using Scales = typename Kernel::Scales;
    static constexpr int kBlockGroups = Format::kBlockGroups;

public:
    static constexpr int64_t kChunkBytes = kGroups * sizeof(Group);

    static void round(std::byte *out, const float *x, int64_t depth) {
        Kernel::round(out, x, depth, Format::kBias);
    }

    static void multiply(float *sums, int64_t sums_step, Weights w, const std::byte *x,
                         int64_t x_step, int count) {
        const Band band = {sums, sums_step, x, x_step, count};
        const Range all = {0, w.depth / kGroup};
        Unpacked<Kernel> unpacked;
        if (count > kPassRows)
            several_passes(unpacked, Strips(w), band, all);
        else if (count > 0)
            single_pass(unpacked, Strips(w), band, all);
    }

private:
    INFINIOP_INLINE static int64_t bytes_of(uint64_t groups) {
        return groups / kBlockGroups * Format::kTileBlockBytes;
    }

    INFINIOP_INLINE static void single_pass(Unpacked<Kernel> &unpacked, Strips strips,
                                            const Band &band, Range all) {
        const int64_t length = (strips.count + kStreams - 1) / kStreams;
        for (int64_t first = 0; first < length; ++first) {
            Strip some[kStreams];
            int streams = 0;
            for (int64_t index = first; index < strips.count; index += length)
                some[streams++] = strips[index];
            // Prefetching further ahead in several streams hinders the hardware's own.
            any_pass(unpacked, {some, streams, false, 512, 0, 0}, band, all);
        }
    }

    // A panel of x, a range of K for all its rows, stays in the L2 cache for all the strips.
    INFINIOP_INLINE static void several_passes(Unpacked<Kernel> &unpacked, Strips strips,
                                               const Band &band, Range all) {
        constexpr int64_t kPanelPieces = (192 << 10) / (kPieceGroups * sizeof(Group));
        const int64_t panel_groups = max<int64_t>(kPanelPieces / band.count, 1) * kPieceGroups;
        const int64_t tile_bytes = bytes_of(all.end);
        do {
            const Range panel = all.front(panel_groups);
            const int64_t to_next_tile = tile_bytes - bytes_of(panel.end - panel.begin);
            for (int64_t index = 0; index < strips.count; ++index) {
                const Strip strip = strips[index];
                const Reading reading = {&strip, 1, true, 2048, bytes_of(panel.end), to_next_tile};
                Range rest = panel;
                do {
                    const Range piece = rest.front(kPieceGroups);
                    pass<kPassRows>(unpacked, reading, band, piece);
                    const Band odd = later_passes(unpacked, strip, band.from(kPassRows), piece);
                    if (odd.count > 0) any_pass(unpacked, reading, odd, piece);
                    rest.begin = piece.end;
                } while (rest.begin < rest.end);
            }
            all.begin = panel.end;
        } while (all.begin < all.end);
    }

    INFINIOP_INLINE static void any_pass(Unpacked<Kernel> &unpacked, const Reading &reading,
                                         const Band &band, Range range) {
        if (kIsFallback || band.count > 2) return pass<kPassRows>(unpacked, reading, band, range);
        if (band.count == 1) return pass<1>(unpacked, reading, band, range);
        pass<kIsFallback ? 1 : 2>(unpacked, reading, band, range);
    }

    // A full pass always stores its codes, which costs less than compiling it twice would.
    template <int kCount>
    [[gnu::noinline]] static void pass(Unpacked<Kernel> &unpacked, const Reading reading,
                                       const Band band, Range range) {
        Floats sums[kStreams][kCount][kVectors];
#pragma GCC unroll 1
        for (int s = 0; s < reading.streams; ++s)
            load_sums(sums[s], reading.strips[s], band, range);
        RowsOfX<Group, kCount> x(band, range);
        int64_t kept = 0;
        for (int64_t at = bytes_of(range.begin); at < bytes_of(range.end);
             at += Format::kTileBlockBytes) {
            Scales *const of_block = unpacked.scales + kept;
#pragma GCC unroll 1
            for (int group = 0; group < kBlockGroups; ++group, kept += reading.keeps, x.advance()) {
                constexpr int kShare = Format::kTileBlockBytes / kBlockGroups;
                int64_t ahead = at + group * kShare + reading.distance;
                if (ahead >= reading.end) ahead += reading.skip;
                const int64_t offset =
                    at + Format::kTileHeaderBytes + group * Format::kTileGroupBytes;
#pragma GCC unroll 1
                for (int s = 0; s < reading.streams; ++s) {
                    const Strip strip = reading.strips[s];
                    Scales *scales = of_block + s * kBlockGroups;
                    if (group == 0) unpack_scales(scales, strip, at);
                    over_tile<kStripTiles, (kShare + 63) / 64>(
                        [&](int tile, int line) INFINIOP_INLINE_LAMBDA {
                            prefetch(strip.tiles[tile], ahead + 64 * line);
                        });
                    Kernel::add(sums[s], x.at, scales[group],
                                [&](int word, int v) INFINIOP_INLINE_LAMBDA {
                                    const Bytes codes = codes_in(strip, offset, word, v);
                                    if constexpr (kCount == kPassRows)
                                        unpacked.codes[kept][word][v] = codes;
                                    return codes;
                                });
                }
            }
        }
#pragma GCC unroll 1
        for (int s = 0; s < reading.streams; ++s)
            store_sums(sums[s], reading.strips[s], band);
    }

    INFINIOP_INLINE static Bytes codes_in(const Strip &strip, int64_t group_at, int word, int v) {
        const std::byte *group = strip.tiles[v / kTileVectors] + group_at;
        return Format::look_up(
            Bytes(codes_of<Format::kBits>(group + v % kTileVectors * kVectorBytes, word)));
    }

    // For all the groups of the block at `at`.
    INFINIOP_INLINE static void unpack_scales(Scales *out, const Strip &strip, int64_t at) {
        if constexpr (kBlockGroups > 1) {
            unpack_many_scales(out, strip, at);
        } else {
            INFINIOP_UNROLL
            for (int v = 0; v < kVectors; ++v)
                unpack_scales(out, strip, at, v);
        }
    }
    [[gnu::noinline]] static void unpack_many_scales(Scales *out, const Strip strip, int64_t at) {
#pragma GCC unroll 1
        for (int v = 0; v < kVectors; ++v)
            unpack_scales(out, strip, at, v);
    }
    INFINIOP_INLINE static void unpack_scales(Scales *out, const Strip &strip, int64_t at, int v) {
        const Header<Format> header = {strip.tiles[v / kTileVectors] + at,
                                       v % kTileVectors * kRowsInVector};
        Format::scales(header, [=](int i, Floats scale, auto other) INFINIOP_INLINE_LAMBDA {
            out[i / Format::kParts].set(i % Format::kParts, v, scale, other);
        });
    }
};

template <class Format, class Arithmetic>
constexpr GemvKernel kKernel = {Product<Format, Arithmetic>::kChunkBytes,
                                Product<Format, Arithmetic>::round,
                                Product<Format, Arithmetic>::multiply};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
