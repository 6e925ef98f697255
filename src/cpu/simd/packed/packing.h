// Packing and unpacking a tile. Both transpose words between rows and lanes, and move the bits of
// the codes between ggml's planes and the groups.
#pragma once

#include "cpu/simd/base/rows.h"
#include "cpu/simd/packed/formats.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

// Exchanges bits kHigh and kLow of the number of each bit.
template <int kHigh, int kLow>
INFINIOP_INLINE Bits exchange(Bits bits) {
    constexpr uint32_t kSet[] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00, 0xffff0000};
    constexpr int kDistance = (1 << kHigh) - (1 << kLow);
    const Bits differing = (bits >> kDistance ^ bits) & (kSet[kLow] & ~kSet[kHigh]);
    return bits ^ differing ^ differing << kDistance;
}
// Bit 4 i + j becomes bit i of byte j.
INFINIOP_INLINE Bits spread_bits(Bits bits) {
    return exchange<1, 0>(exchange<2, 1>(exchange<3, 0>(exchange<4, 1>(bits))));
}
INFINIOP_INLINE Bits gather_bits(Bits bits) {
    return exchange<4, 1>(exchange<3, 0>(exchange<2, 1>(exchange<1, 0>(bits))));
}

// Where a plane has a word of codes: in which of its words, and from which bit of their bytes.
struct Place {
    INFINIOP_INLINE Place(Plane plane, unsigned word_of_codes) {
        const unsigned run = plane.run == 1 ? 1 : plane.run / 4; // after spread_bits
        const unsigned bits = word_of_codes / run * plane.width;
        word = bits / 8 * run + word_of_codes % run;
        bit = bits % 8;
    }

    unsigned word, bit;
};

// A vector of a tile's rows, into the packed form if kPack and else out of it.
template <class Format, bool kPack>
class Repacker {
    using Plain = std::conditional_t<kPack, const std::byte, std::byte>;
    using Packed = std::conditional_t<kPack, std::byte, const std::byte>;
    static constexpr int kBits = Format::kBits, kBlockGroups = Format::kBlockGroups;
    static constexpr uint32_t kFlip = kBits == 8 ? 0x01010101u * Format::kBias : 0;

public:
    static void tile(std::byte *to, const std::byte *from, int64_t step, int64_t blocks) {
        if constexpr (kPack)
            all_blocks(to, from, step, blocks);
        else
            all_blocks(from, to, step, blocks);
    }

private:
    INFINIOP_INLINE static void all_blocks(Packed *packed, Plain *plain, int64_t step,
                                           int64_t blocks) {
        for (int64_t block = 0; block < blocks; ++block) {
            // The next tile, in the order of memory if the rows adjoin.
            for (int line = 0; kPack && line < Format::kTileBlockBytes; line += 64)
                prefetch(plain, kPackedRows * step + block * Format::kTileBlockBytes + line);
#pragma GCC unroll 1
            for (int row = 0; row < kPackedRows; row += kRowsInVector)
                rows(packed + block * Format::kTileBlockBytes, row,
                     plain + block * Format::kBlockBytes + row * step, step);
        }
    }

    INFINIOP_INLINE static void rows(Packed *block, int row, Plain *plain, int64_t step) {
        constexpr Fields kFactors = Format::kFactors, kScales = Format::kScales;
        fields<kFactors.size>(block + row * kFactors.size, plain + kFactors.offset, step,
                              kFactors.count);
        fields<kScales.size>(block + kFactors.bytes() * kPackedRows + row * kScales.size,
                             plain + kScales.offset, step, kScales.count);
        Packed *groups = block + Format::kTileHeaderBytes + 4 * row;
        Bits words[kBits * kBlockGroups];
        if constexpr (kPack) {
            transpose_planes(words, plain, step);
#pragma GCC unroll 1
            for (int group = 0; group < kBlockGroups; ++group)
                pack_group(groups + group * Format::kTileGroupBytes, words, group);
        } else {
            __builtin_memset(words, 0, sizeof words);
#pragma GCC unroll 1
            for (int group = 0; group < kBlockGroups; ++group)
                unpack_group(words, groups + group * Format::kTileGroupBytes, group);
            transpose_planes(words, plain, step);
        }
    }

    // Calls body(plane, its first word, the first bit of the codes that it has).
    template <class Body>
    INFINIOP_INLINE static void for_planes(Body body) {
        constexpr Plane kLow = Format::kPlanes[0], kHigh = Format::kPlanes[1];
        body(kLow, 0, 0);
        if constexpr (kHigh.width > 0) body(kHigh, kLow.width * kBlockGroups, kLow.width);
    }

    // Calls body(index among the planes' words, its first bit, the code's first bit, width).
    template <class Body>
    INFINIOP_INLINE static void for_plain_fields(int group, int word, Body body) {
        for_planes([&](Plane plane, int first, int low) INFINIOP_INLINE_LAMBDA {
            const Place of_group(plane, group * kGroupWords), within(plane, word);
            body(first + of_group.word + within.word, of_group.bit + within.bit, low, plane.width);
        });
    }

    INFINIOP_INLINE static void pack_group(std::byte *out, const Bits *words, int group) {
        Bits stored[kBits] = {};
        INFINIOP_UNROLL
        for (int word = 0; word < kGroupWords; ++word) {
            Bits codes{};
            for_plain_fields(group, word,
                             [&](int i, int from, int to, int width) INFINIOP_INLINE_LAMBDA {
                                 codes |= byte_fields(words[i] >> from, 0, width, to);
                             });
            for_fields<kBits>(word, [&](int i, int to, int from, int width) INFINIOP_INLINE_LAMBDA {
                stored[i] |= byte_fields(codes, from, width, to);
            });
        }
        INFINIOP_UNROLL
        for (int i = 0; i < kBits; ++i)
            store(reinterpret_cast<uint8_t *>(out) + i * kTileWordBytes, Bytes(stored[i] ^ kFlip));
    }

    INFINIOP_INLINE static void unpack_group(Bits *words, const std::byte *in, int group) {
        INFINIOP_UNROLL
        for (int word = 0; word < kGroupWords; ++word) {
            const Bits codes = codes_of<kBits>(in, word) ^ kFlip;
            for_plain_fields(group, word,
                             [&](int i, int to, int from, int width) INFINIOP_INLINE_LAMBDA {
                                 words[i] |= byte_fields(codes, from, width) << to;
                             });
        }
    }

    // `count` fields of each row, which are interleaved as they are.
    template <int kSize>
    INFINIOP_INLINE static void fields(Packed *packed, Plain *plain, int64_t step, int count) {
#pragma GCC unroll 1
        for (int row = 0; row < kRowsInVector; ++row, packed += kSize, plain += step)
            for (int i = 0; i < count; ++i) {
                if constexpr (kPack)
                    __builtin_memcpy(packed + i * kSize * kPackedRows, plain + i * kSize, kSize);
                else
                    __builtin_memcpy(plain + i * kSize, packed + i * kSize * kPackedRows, kSize);
            }
    }

    INFINIOP_INLINE static void transpose_planes(Bits *words, Plain *plain, int64_t step) {
        for_planes([&](Plane plane, int first, int) INFINIOP_INLINE_LAMBDA {
            if (plane.run == 1) return bits_in_a_row(words[first], plain + plane.offset, step);
#pragma GCC unroll 1
            for (int i = 0; i < plane.width * kBlockGroups; i += 4)
                four_words(words + first + i, plain + plane.offset + 4 * i, step);
        });
    }

    // The codes follow, so it is safe to read three more words.
    INFINIOP_INLINE static void bits_in_a_row(Bits &word, Plain *plain, int64_t step) {
        if constexpr (kPack) {
            Bits four[4];
            four_words(four, plain, step);
            word = spread_bits(four[0]);
        } else {
            word = gather_bits(word);
            fields<4>(reinterpret_cast<const std::byte *>(&word), plain, step, 1);
        }
    }

    INFINIOP_INLINE static void four_words(Bits *words, Plain *plain, int64_t step) {
        Bits four[4];
        INFINIOP_UNROLL
        for (int i = 0; i < 4; ++i) {
            const auto row = [=](int piece) { return plain + (4 * piece + i) * step; };
            four[i] = kPack ? load_pieces<Bits>(row) : words[i];
        }
        transpose_pieces(four);
        over_tile<4, kPack ? 1 : kPieces>([&](int i, int piece) INFINIOP_INLINE_LAMBDA {
            if constexpr (kPack) {
                words[i] = four[i];
            } else {
                const auto row = piece_of(four[i], piece);
                __builtin_memcpy(plain + (4 * piece + i) * step, &row, sizeof row);
            }
        });
    }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
