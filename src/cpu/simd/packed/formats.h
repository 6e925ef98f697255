// The packed formats. A tile is kPackedRows rows of weights, interleaved so that a vector reads the
// same field of several rows, one in each lane. For each block it has a header and then the groups.
//
// A format describes ggml's block, in which value = scale * (code - kBias) + minimum:
//   kBlockLength, kBlockBytes
//   kFactors, kScales  the fields of the header, which are interleaved as they are
//   kPlanes            where the bits of the codes lie, from the lowest; kBits in all
//   kParts             how many scales a group has
//   kBias, kLargest    of the codes, once they have been through look_up(codes)
//   kHasMinimum
//   scales(header, set)  calls set(index, scale, minimum) for each part of the block, or if a group
//                        has two and no minimum, set(index, common factor, whole multiple of it)
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

using Bits = Vec<uint32_t>;
constexpr int kRowsInVector = kLanes<float>, kTileVectors = kPackedRows / kRowsInVector;
// A word is four codes of a row, or four bytes that hold codes.
constexpr int kGroupWords = kGroup / 4, kTileWordBytes = 4 * kPackedRows;

// What is added to codes of 8 bits. x86 multiplies unsigned bytes by signed ones, and Arm two
// signed.
#ifdef __x86_64__
constexpr int kByteBias = 128;
#else
constexpr int kByteBias = 0;
#endif

struct Fields {
    constexpr int bytes() const { return count * size; }
    int offset, count, size;
};

// `width` bits of each code. Each `run` bytes hold as many codes in their lowest bits, then the
// next codes in their next bits, and so on.
struct Plane {
    int offset, width, run;
};

// Bits [from, from + width) of each byte, moved to start at bit `to`.
INFINIOP_INLINE Bits byte_fields(Bits bytes, int from, int width, int to = 0) {
    const uint32_t mask = 0x01010101u * (((1 << width) - 1) << to);
    return (from >= to ? bytes >> (from - to) : bytes << (to - from)) & mask;
}

INFINIOP_INLINE Floats unsigned_byte(Bits bytes, int index) {
    return __builtin_convertvector(Ints(bytes >> 8 * index & 255), Floats);
}
INFINIOP_INLINE Ints signed_byte(Bits bytes, int index) {
    return Ints(bytes << (24 - 8 * index)) >> 24;
}

// A table of 16 signed bytes, each with kBias added.
template <int kBias, int... kValues>
INFINIOP_INLINE Bytes table_entries(Bytes indices) {
    static constexpr int8_t kTable[] = {int8_t(kValues + kBias)...};
    return look_up(kTable, indices);
}

// The header of a block, for a vector of a tile's rows.
template <class Format>
struct Header {
    INFINIOP_INLINE const std::byte *factors(int index) const {
        return block + (index * kPackedRows + row) * Format::kFactors.size;
    }
    INFINIOP_INLINE Floats half(int index) const {
        return load(reinterpret_cast<const F16 *>(factors(index)));
    }
    INFINIOP_INLINE Bits word(int index) const {
        return load_as<Bits>(block + Format::kFactors.bytes() * kPackedRows +
                             index * kTileWordBytes + 4 * row);
    }

    const std::byte *block;
    int row;
};

// What most formats have in common.
template <int kLength, int kBytes, int kCodeBits>
struct Block {
    static constexpr int kBlockLength = kLength, kBlockBytes = kBytes, kBits = kCodeBits;
    static constexpr int kBlockGroups = kLength / kGroup, kParts = 1;
    static constexpr int kBias = 0, kLargest = (1 << kBits) - 1;
    static constexpr bool kHasMinimum = false;
    static constexpr Fields kScales = {0, 0, 4};
    INFINIOP_INLINE static Bytes look_up(Bytes codes) { return codes; }

    // The sizes in a tile.
    static constexpr int kTileBlockBytes = kPackedRows * kBytes;
    static constexpr int kTileGroupBytes = kBits * kTileWordBytes;
    static constexpr int kTileHeaderBytes = kTileBlockBytes - kBlockGroups * kTileGroupBytes;
};

// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int kBits, bool kWithMinimum>
struct Simple : Block<kGroup, 2 + 2 * kWithMinimum + 4 * kBits, kBits> {
    static constexpr bool kHasMinimum = kWithMinimum;
    static constexpr int kBias = kHasMinimum ? 0 : 1 << (kBits - 1);
    static constexpr Fields kFactors = {0, 1 + kHasMinimum, 2};
    static constexpr Plane kPlanes[2] = {{kFactors.bytes() + 4 * (kBits - 4), 4, 16},
                                         {kFactors.bytes(), kBits - 4, 1}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<Simple> header, Set set) {
        set(0, header.half(0), kHasMinimum ? header.half(1) : Floats{});
    }
};

// Packing adds the bias to its codes.
struct Q8_0 : Block<kGroup, 34, 8> {
    static constexpr int kBias = kByteBias;
    static constexpr Fields kFactors = {0, 1, 2};
    static constexpr Plane kPlanes[2] = {{2, 8, 32}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<Q8_0> header, Set set) {
        set(0, header.half(0), Floats{});
    }
};

template <int kLength, int kBytes>
struct NonLinear : Block<kLength, kBytes, 4> {
    static constexpr int kBias = kByteBias, kLargest = 255;
    static constexpr Plane kPlanes[2] = {{kBytes - kLength / 2, 4, 16}};
    INFINIOP_INLINE static Bytes look_up(Bytes codes) {
        return table_entries<kBias, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69,
                             89, 113>(codes);
    }
};

struct IQ4_NL : NonLinear<kGroup, 18> {
    static constexpr Fields kFactors = {0, 1, 2};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<IQ4_NL> header, Set set) {
        set(0, header.half(0), Floats{});
    }
};

// Its second factor is no F16, but the scales' high pairs of bits.
struct IQ4_XS : NonLinear<kChunk, 136> {
    static constexpr Fields kFactors = {0, 2, 2}, kScales = {4, 1, 4};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<IQ4_XS> header, Set set) {
        const Floats factor = header.half(0);
        const Bits low = header.word(0), high = load_high_halves(header.factors(1));
        INFINIOP_UNROLL
        for (int i = 0; i < kGroups; ++i) {
            const Ints scale = Ints((low >> 4 * i & 15) | (high >> (12 + 2 * i) & 48)) - 32;
            set(i, factor * __builtin_convertvector(scale, Floats), Floats{});
        }
    }
};

// The table has twice the values, which makes them whole, so the scale is 2^(byte - 128).
struct MXFP4 : Block<kGroup, 17, 4> {
    static constexpr int kBias = 12, kLargest = 24;
    static constexpr Fields kFactors = {0, 1, 1};
    static constexpr Plane kPlanes[2] = {{1, 4, 16}};
    INFINIOP_INLINE static Bytes look_up(Bytes codes) {
        return table_entries<kBias, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12>(codes);
    }

    template <class Set>
    INFINIOP_INLINE static void scales(Header<MXFP4> header, Set set) {
        const auto *bytes = reinterpret_cast<const int8_t *>(header.factors(0));
        const Ints exponent = __builtin_convertvector(load_signed_bytes(bytes), Ints) & 255;
        // The two least are subnormal.
        set(0, Floats(max((exponent << 23) - (1 << 23), (exponent + 1) << 21)), Floats{});
    }
};

struct Q2_K : Block<kChunk, 84, 2> {
    static constexpr int kParts = 2;
    static constexpr bool kHasMinimum = true;
    static constexpr Fields kFactors = {80, 2, 2}, kScales = {0, 4, 4};
    static constexpr Plane kPlanes[2] = {{16, 2, 32}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<Q2_K> header, Set set) {
        const Floats factor = header.half(0), of_minima = -header.half(1);
        for (int word = 0; word < 4; ++word) {
            const Bits both = header.word(word);
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                set(4 * word + i, factor * unsigned_byte(byte_fields(both, 0, 4), i),
                    of_minima * unsigned_byte(byte_fields(both, 4, 4), i));
        }
    }
};

struct Q3_K : Block<kChunk, 110, 3> {
    static constexpr int kParts = 2, kBias = 4;
    static constexpr Fields kFactors = {108, 1, 2}, kScales = {96, 3, 4};
    static constexpr Plane kPlanes[2] = {{32, 2, 32}, {0, 1, 32}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<Q3_K> header, Set set) {
        const Floats factor = header.half(0);
        INFINIOP_UNROLL
        for (int word = 0; word < 4; ++word) {
            const auto scales = Bits(Bytes(byte_fields(header.word(word % 2), word / 2 * 4, 4) |
                                           byte_fields(header.word(2), 2 * word, 2, 4)) -
                                     32);
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                set(4 * word + i, factor, signed_byte(scales, i));
        }
    }
};

// Q4_K and Q5_K.
template <int kBits>
struct K : Block<kChunk, 16 + kGroup * kBits, kBits> {
    static constexpr bool kHasMinimum = true;
    static constexpr Fields kFactors = {0, 2, 2}, kScales = {4, 3, 4};
    static constexpr Plane kPlanes[2] = {{16 + kGroup * (kBits - 4), 4, 32}, {16, kBits - 4, 32}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<K> header, Set set) {
        const Floats factor = header.half(0), of_minima = -header.half(1);
        // The first four are the low bits of a word. The others are a nibble and its top bits.
        const auto six_bits = [&](int word, bool last_four) INFINIOP_INLINE_LAMBDA {
            if (!last_four) return byte_fields(header.word(word), 0, 6);
            return byte_fields(header.word(2), 4 * word, 4) |
                   byte_fields(header.word(word), 6, 2, 4);
        };
        INFINIOP_UNROLL
        for (int half = 0; half < 2; ++half) {
            const Bits scales = six_bits(0, half), minima = six_bits(1, half);
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                set(4 * half + i, factor * unsigned_byte(scales, i),
                    of_minima * unsigned_byte(minima, i));
        }
    }
};

struct Q6_K : Block<kChunk, 210, 6> {
    static constexpr int kParts = 2, kBias = 32;
    static constexpr Fields kFactors = {208, 1, 2}, kScales = {192, 4, 4};
    static constexpr Plane kPlanes[2] = {{0, 4, 64}, {128, 2, 32}};

    template <class Set>
    INFINIOP_INLINE static void scales(Header<Q6_K> header, Set set) {
        const Floats factor = header.half(0);
        for (int word = 0; word < 4; ++word) {
            const Bits scales = header.word(word);
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                set(4 * word + i, factor, signed_byte(scales, i));
        }
    }
};

// Whatever the format, a group of a row is stored in kBits words. Its first kBits words of codes
// are the low bits of their bytes, where one mask reads them. The others follow one another through
// the bits that are left. This calls body(stored word, its first bit, the code's first bit, width)
// for each field of a word of codes.
template <int kBits, class Body>
INFINIOP_INLINE void for_fields(int word, Body body) {
    if (word < kBits) return body(word, 0, 0, kBits);
    const int first = (word - kBits) * kBits, spare = 8 - kBits;
    INFINIOP_UNROLL
    for (int i = 0; i < kBits; ++i) {
        const int begin = max(first, i * spare), end = min(first + kBits, (i + 1) * spare);
        if (begin < end) body(i, kBits + begin - i * spare, begin - first, end - begin);
    }
}

// A word of codes for each row in a vector. `group` points at the first of those rows.
template <int kBits>
INFINIOP_INLINE Bits codes_of(const std::byte *group, int word) {
    Bits codes{};
    for_fields<kBits>(word, [&](int stored, int from, int to, int width) INFINIOP_INLINE_LAMBDA {
        codes |= byte_fields(load_as<Bits>(group + stored * kTileWordBytes), from, width, to);
    });
    return codes;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
