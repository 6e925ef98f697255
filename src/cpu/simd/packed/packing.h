// Packing and unpacking a tile. Both transpose words between rows and lanes, and move the bits of
// the codes by a table that follows from the format's description.
#pragma once

#include "cpu/simd/base/rows.h"
#include "cpu/simd/packed/formats.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

// A field of every byte of a word. The plain words are those of the planes, one after another.
struct Move {
    uint8_t plain_word, plain_bit, packed_word, packed_bit, width;
};

template <class Format>
struct Moves {
    constexpr Moves() {
        for (int word = 0; word < Format::kBlockLength / 4; ++word) {
            int bit = 0, first_word = 0;
            for (const Plane &plane : Format::kPlanes) {
                // Runs of 1 have become runs of 4, in spread_bits.
                const int run = plane.run == 1 ? 4 : plane.run, code = 4 * word;
                for (int i = 0; i < plane.width; ++i) {
                    const int field = code / run * plane.width;
                    const Place to = place_in_group(Format::kBits, word % kGroupWords, bit++);
                    add({first_word + (field / 8 * run + code % run) / 4, field % 8 + i},
                        {word / kGroupWords * Format::kBits + to.word, to.bit});
                }
                first_word += plane.width * Format::kBlockGroups;
            }
        }
    }

    // One bit, which extends the last move if it can.
    constexpr void add(Place plain, Place packed) {
        Move &last = all[count ? count - 1 : 0];
        if (count && last.plain_word == plain.word && last.plain_bit + last.width == plain.bit &&
            last.packed_word == packed.word && last.packed_bit + last.width == packed.bit)
            ++last.width;
        else
            all[count++] = {uint8_t(plain.word), uint8_t(plain.bit), uint8_t(packed.word),
                            uint8_t(packed.bit), 1};
    }

    Move all[Format::kBlockLength] = {};
    int count = 0;
};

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

// In each piece, four words by four.
INFINIOP_INLINE void transpose(Bits (&v)[4]) {
    const Bits low[] = {shuffle_pieces<0, 4, 1, 5>(v[0], v[1]),
                        shuffle_pieces<0, 4, 1, 5>(v[2], v[3])},
               high[] = {shuffle_pieces<2, 6, 3, 7>(v[0], v[1]),
                         shuffle_pieces<2, 6, 3, 7>(v[2], v[3])};
    v[0] = shuffle_pieces<0, 1, 4, 5>(low[0], low[1]);
    v[1] = shuffle_pieces<2, 3, 6, 7>(low[0], low[1]);
    v[2] = shuffle_pieces<0, 1, 4, 5>(high[0], high[1]);
    v[3] = shuffle_pieces<2, 3, 6, 7>(high[0], high[1]);
}

// One block of a tile, into the packed form if kPack and else out of it.
template <class Format, bool kPack>
class Repacker {
    using Plain = std::conditional_t<kPack, const std::byte, std::byte>;
    using Packed = std::conditional_t<kPack, std::byte, const std::byte>;
    static constexpr int kWords = Format::kBits * Format::kBlockGroups;
    static constexpr Moves<Format> kMoves = {};
    static constexpr uint32_t kFlip = Format::kBits == 8 ? 0x01010101u * Format::kBias : 0;
    using TileWords = Bits[kWords][kTileVectors];

public:
    INFINIOP_INLINE static void block(Packed *packed, Plain *plain, int64_t step) {
        constexpr Fields kFactors = Format::kFactors, kScales = Format::kScales;
        fields<kFactors.size>(packed, plain + kFactors.offset, step, kFactors.count);
        fields<kScales.size>(packed + kFactors.bytes() * kPackedRows, plain + kScales.offset, step,
                             kScales.count);
        Packed *codes = packed + Format::kTileHeaderBytes;
        TileWords from, to = {};
        if constexpr (kPack) {
            planes(from, plain, step);
            move_codes(to, from);
            copy_words(codes, to);
        } else {
            copy_words(from, codes);
            move_codes(to, from);
            planes(to, plain, step);
        }
    }

private:
    template <int kSize>
    INFINIOP_INLINE static void fields(Packed *packed, Plain *plain, int64_t step, int count) {
        for (int i = 0; i < count; ++i)
            for (int row = 0; row < kPackedRows; ++row, packed += kSize) {
                if constexpr (kPack)
                    __builtin_memcpy(packed, plain + row * step + i * kSize, kSize);
                else
                    __builtin_memcpy(plain + row * step + i * kSize, packed, kSize);
            }
    }

    INFINIOP_INLINE static void copy_words(void *to, const void *from) {
        for (size_t at = 0; at < sizeof(TileWords); at += kVectorBytes)
            store(static_cast<uint8_t *>(to) + at,
                  Bytes(load_as<Bits>(static_cast<const uint8_t *>(from) + at) ^ kFlip));
    }

    INFINIOP_INLINE static void move_codes(TileWords &to, const TileWords &from) {
        for (int i = 0; i < kMoves.count; ++i) {
            const Move move = kMoves.all[i];
            const Place plain = {move.plain_word, move.plain_bit},
                        packed = {move.packed_word, move.packed_bit};
            const Place in = kPack ? plain : packed, out = kPack ? packed : plain;
            INFINIOP_UNROLL
            for (int v = 0; v < kTileVectors; ++v)
                to[out.word][v] |= byte_fields(from[in.word][v], in.bit, move.width) << out.bit;
        }
    }

    INFINIOP_INLINE static void planes(TileWords &words, Plain *plain, int64_t step) {
        int first = 0;
        for (const Plane &plane : Format::kPlanes) {
            const int count = plane.width * Format::kBlockGroups;
            if (count == 1)
                bits_in_a_row(words[first], plain + plane.offset, step);
            else
                for (int i = 0; i < count; i += 4)
                    four_words(words + first + i, plain + plane.offset + 4 * i, step);
            first += count;
        }
    }

    INFINIOP_INLINE static void bits_in_a_row(Bits (&word)[kTileVectors], Plain *plain,
                                              int64_t step) {
        auto *bytes = reinterpret_cast<std::byte *>(word);
        if constexpr (kPack) fields<4>(bytes, plain, step, 1);
        for (Bits &bits : word)
            bits = kPack ? spread_bits(bits) : gather_bits(bits);
        if constexpr (!kPack) fields<4>(bytes, plain, step, 1);
    }

    INFINIOP_INLINE static void four_words(Bits (*words)[kTileVectors], Plain *plain,
                                           int64_t step) {
        for (int v = 0; v < kTileVectors; ++v, plain += kRowsInVector * step) {
            Bits four[4];
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i) {
                const auto row = [=](int piece) { return plain + (4 * piece + i) * step; };
                four[i] = kPack ? load_pieces<Bits>(row) : words[i][v];
            }
            transpose(four);
            over_tile<4, kPack ? 1 : kPieces>([&](int i, int piece) INFINIOP_INLINE_LAMBDA {
                if constexpr (kPack) {
                    words[i][v] = four[i];
                } else {
                    const auto row = piece_of(four[i], piece);
                    __builtin_memcpy(plain + (4 * piece + i) * step, &row, sizeof row);
                }
            });
        }
    }
};

template <class Format>
void pack_tile(std::byte *tile, const std::byte *rows, int64_t row_step, int64_t blocks) {
    for (int64_t block = 0; block < blocks; ++block) {
        // The next tile, in the order of memory if the rows adjoin.
        for (int line = 0; line < Format::kTileBlockBytes; line += 64)
            prefetch(rows, kPackedRows * row_step + block * Format::kTileBlockBytes + line);
        Repacker<Format, true>::block(tile + block * Format::kTileBlockBytes,
                                      rows + block * Format::kBlockBytes, row_step);
    }
}

template <class Format>
void unpack_tile(std::byte *rows, const std::byte *tile, int64_t row_step, int64_t blocks) {
    for (int64_t block = 0; block < blocks; ++block)
        Repacker<Format, false>::block(tile + block * Format::kTileBlockBytes,
                                       rows + block * Format::kBlockBytes, row_step);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
