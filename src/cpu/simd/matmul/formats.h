// ggml's block formats. Each says how to read a chunk as eight groups of 32 codes, and every kernel
// is written once in those terms: value = scale * (code - kBias) + minimum.
//
//   kChunkBytes   of 256 values
//   kBlockLength  32 or 256
//   kCodeBits     below 8 and unsigned, or else 8 and signed
//   kBias, kHasMinimum
//   kSplit        whether the two halves of a group have different scales and minima
//   scales(out, chunk, groups)
//   codes(rows, group, half)
//
// A format that stores 4-bit indices into a table of codes also has kTable and indices(rows, group,
// half).
#pragma once

#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The second rows are for the upper halves of split groups.
struct Scales {
    alignas(32) float scale[2][kGroups];
    alignas(32) float offset[2][kGroups]; // the minimum, if the format has one
};

// The K formats subtract their minima.
INFINIOP_INLINE float negated_half(const uint8_t *at) {
    return widen(F16{uint16_t(load_as<uint16_t>(at) ^ 0x8000)});
}

// Spreads the signed bytes of 16 half groups over two rows, each times `factor`.
INFINIOP_INLINE void scale_halves(float (*out)[kGroups], Vec<uint8_t, 16> pairs, float factor) {
    scale_bytes(out[0], out[1],
                shuffle_pieces<0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15>(pairs, pairs),
                factor, factor);
}

// Blocks of 32: an F16 scale, perhaps an F16 minimum, perhaps the fifth bits, then the codes.
template <int kBits, bool kWithMinimum>
struct SimpleFormat {
    static constexpr bool kSplit = false, kHasMinimum = kWithMinimum;
    static constexpr int kCodeBits = kBits,
                         kBias = kHasMinimum || kBits == 8 ? 0 : 1 << (kBits - 1);
    static constexpr int kHeaderBytes = kHasMinimum ? 4 : 2, kBlockBytes = kHeaderBytes + 4 * kBits;
    static constexpr int kBlockLength = kGroup, kChunkBytes = kGroups * kBlockBytes;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int groups) {
        gather_halves<kBlockBytes>(out.scale[0], chunk, groups);
        if constexpr (kHasMinimum) gather_halves<kBlockBytes>(out.offset[0], chunk + 2, groups);
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = group * kBlockBytes + kHeaderBytes;
        if constexpr (kBits == 4)
            return rows.field(body, 4 * half, 4);
        else if constexpr (kBits == 5)
            return rows.field(body + 4, 4 * half, 4) | rows.fifth_bits(body, half);
        else
            return rows.bytes(body + half * kPieceBytes);
    }
};

// 16 bytes that each hold a scale and a minimum, 64 of pairs of bits, then F16 factors for both.
struct Q2KFormat {
    static constexpr bool kSplit = true, kHasMinimum = true;
    static constexpr int kCodeBits = 2, kBias = 0, kBlockLength = kChunk, kChunkBytes = 84;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int) {
        const Rows<1> row = {{chunk}};
        scale_halves(out.scale, row.field(0, 0, 4), widen(load_as<F16>(chunk + 80)));
        scale_halves(out.offset, row.field(0, 4, 4), negated_half(chunk + 82));
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        return rows.field(16 + half * kPieceBytes + 32 * (group / 4), group % 4 * 2, 2);
    }
};

// 32 bytes of third bits, 64 of low pairs, 16 scales in six bits that exceed their values by 32,
// and their F16 factor.
struct Q3KFormat {
    static constexpr bool kSplit = true, kHasMinimum = false;
    static constexpr int kCodeBits = 3, kBias = 4, kBlockLength = kChunk, kChunkBytes = 110;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int) {
        // Lanes 1 and 2 have the scales' low nibbles, and lane 3 their top pairs of bits.
        using Four = Vec<uint32_t, 4>;
        const auto words = load_as<Four>(chunk + 92);
        const Four low = shuffle_pieces<1, 2, 1, 2>(words, words) >> Four{0, 0, 4, 4},
                   top = shuffle_pieces<3, 3, 3, 3>(words, words) >> Four{0, 2, 4, 6};
        const auto six_bits = Vec<uint8_t, 16>((low & 0x0f0f0f0f) | (top & 0x03030303) << 4);
        scale_halves(out.scale, six_bits - 32, widen(load_as<F16>(chunk + 108)));
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = half * kPieceBytes;
        return rows.field(body + 32 + 32 * (group / 4), group % 4 * 2, 2) |
               rows.field(body, group, 1, 2);
    }
};

// Q4_K and Q5_K: F16 factors for the scales and the minima, eight of each in six bits, perhaps the
// fifth bits, then the codes.
template <int kBits>
struct KFormat {
    static constexpr bool kSplit = false, kHasMinimum = true;
    static constexpr int kCodeBits = kBits, kBias = 0;
    static constexpr int kBlockLength = kChunk, kChunkBytes = 16 + kGroup * kBits;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int) {
        // The first four are the low bits of a word. The others are a nibble and those bytes' top
        // bits. The lanes are the scales' two words, and then the minima's.
        using Four = Vec<uint32_t, 4>;
        const auto header = load_as<Four>(chunk);
        const Four low = shuffle_pieces<1, 3, 2, 3>(header, header) >> Four{0, 0, 0, 4},
                   top = shuffle_pieces<1, 1, 2, 2>(header, header) >> 2;
        const auto six_bits =
            Vec<uint8_t, 16>((low & Four{0x3f3f3f3f, 0x0f0f0f0f, 0x3f3f3f3f, 0x0f0f0f0f}) |
                             (top & Four{0, 0x30303030, 0, 0x30303030}));
        scale_bytes(out.scale[0], out.offset[0], six_bits, widen(load_as<F16>(chunk)),
                    negated_half(chunk + 2));
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = 16 + half * kPieceBytes;
        const auto low = rows.field(body + kGroup * (kBits - 4 + group / 2), group % 2 * 4, 4);
        return kBits == 4 ? low : low | rows.field(body, group, 1, 4);
    }
};

// 128 bytes of low nibbles, 64 of high pairs of bits, 16 signed scales and their F16 factor.
struct Q6KFormat {
    static constexpr bool kSplit = true, kHasMinimum = false;
    static constexpr int kCodeBits = 6, kBias = 32, kBlockLength = kChunk, kChunkBytes = 210;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int) {
        scale_halves(out.scale, load_as<Vec<uint8_t, 16>>(chunk + 192),
                     widen(load_as<F16>(chunk + 208)));
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = half * kPieceBytes, side = group / 4, quarter = group % 4;
        return rows.field(body + 64 * side + 32 * (quarter % 2), quarter / 2 * 4, 4) |
               rows.field(body + 128 + 32 * side, 2 * quarter, 2, 4);
    }
};

// Formats whose groups are 16 bytes of indices, kGroupBytes apart from kFirstByte on.
template <const int8_t *kCodes, int kFirstByte, int kGroupBytes>
struct TableFormat {
    static constexpr bool kSplit = false, kHasMinimum = false;
    static constexpr const int8_t *kTable = kCodes;

    template <class Chunks>
    INFINIOP_INLINE static auto indices(const Chunks &rows, int group, int half) {
        return rows.field(kFirstByte + group * kGroupBytes, 4 * half, 4);
    }
    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        return look_up(kTable, indices(rows, group, half));
    }
};

inline constexpr int8_t kNonLinearCodes[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                             1,    13,   25,  38,  53,  69,  89,  113};

// Blocks of 32: an F16 scale, then the indices.
struct IQ4NLFormat : TableFormat<kNonLinearCodes, 2, 18> {
    static constexpr int kCodeBits = 8, kBias = 0, kBlockLength = kGroup,
                         kChunkBytes = kGroups * 18;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int groups) {
        gather_halves<18>(out.scale[0], chunk, groups);
    }
};

// An F16 factor, the top pairs of bits and the low nibbles of eight scales that exceed their values
// by 32, then the indices.
struct IQ4XSFormat : TableFormat<kNonLinearCodes, 8, 16> {
    static constexpr int kCodeBits = 8, kBias = 0, kBlockLength = kChunk, kChunkBytes = 136;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int) {
        using Eight = Vec<uint32_t, kGroups>;
        const Eight group = {0, 1, 2, 3, 4, 5, 6, 7};
        const Eight top = load_as<uint32_t>(chunk) >> (16 + 2 * group) & 3,
                    low = load_as<uint32_t>(chunk + 4) >> 4 * group & 15;
        const auto scales = __builtin_convertvector(Vec<int32_t, kGroups>(top << 4 | low) - 32,
                                                    Vec<float, kGroups>) *
                            widen(load_as<F16>(chunk));
        __builtin_memcpy(out.scale[0], &scales, sizeof scales);
    }
};

// Twice the values of the 4-bit float E2M1, plus 12. Small unsigned codes multiply faster.
inline constexpr int8_t kE2M1Codes[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

// Blocks of 32: a byte e for the scale 2^(e - 128), then the indices.
struct MXFP4Format : TableFormat<kE2M1Codes, 1, 17> {
    static constexpr int kCodeBits = 5, kBias = 12, kBlockLength = kGroup,
                         kChunkBytes = kGroups * 17;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int groups) {
        // The upper halves of the floats. The first two powers are subnormal.
        using Eight = Vec<int16_t, kGroups>;
        const auto e = Eight(gather_headers<17>(chunk, groups) & 255);
        const auto upper =
            max((e - 1) * 128, (e + 1) * 32) & (lane_indices<Eight>() < int16_t(groups));
        const Eight floats[] = {shuffle_pieces<0, 8, 1, 9, 2, 10, 3, 11>(Eight{}, upper),
                                shuffle_pieces<4, 12, 5, 13, 6, 14, 7, 15>(Eight{}, upper)};
        __builtin_memcpy(out.scale[0], floats, sizeof floats);
    }
};

// A format as scale * code + kOffsetFactor * offset, where the factor stands apart because its
// product with a scale of MXFP4 may overflow. The bias of a split group goes into the codes
// instead, which are then signed.
template <class Format>
struct Affine {
    static constexpr bool kSplit = Format::kSplit,
                          kHasOffsets = Format::kHasMinimum || (Format::kBias != 0 && !kSplit);
    static constexpr float kOffsetFactor = Format::kHasMinimum ? 1 : -Format::kBias;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int groups) {
        Format::scales(out, chunk, groups);
        if constexpr (kHasOffsets && !Format::kHasMinimum)
            __builtin_memcpy(out.offset[0], out.scale[0], sizeof out.scale[0]);
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        return Format::codes(rows, group, half) - uint8_t(kHasOffsets ? 0 : Format::kBias);
    }
};

#define CHECK_SIZE(Name, bytes, length, ...)                                                       \
    static_assert(__VA_ARGS__::kBlockLength == length &&                                           \
                  __VA_ARGS__::kChunkBytes == kChunk / length * bytes);
INFINIOP_FORMATS(CHECK_SIZE)
#undef CHECK_SIZE

// Calls body(Tag<Format>{}).
template <class Body>
INFINIOP_INLINE auto for_format(infiniDtype_t dtype, Body body) {
    switch (dtype) {
        INFINIOP_FORMATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

// Calls body(group) for each of a chunk's groups, unrolled so that a format's offsets are
// constants.
template <class Body>
INFINIOP_INLINE void for_groups(int groups, Body body) {
    INFINIOP_UNROLL
    for (int group = 0; group < kGroups; ++group) {
        if (group >= groups) break;
        body(group);
    }
}

template <class Format>
[[gnu::noinline]] void dequantize(float *out, const std::byte *blocks, int64_t count) {
    Rows<1> chunk = {{reinterpret_cast<const uint8_t *>(blocks)}};
    for (; count > 0; count -= kChunk, out += kChunk) {
        const int groups = int(min<int64_t>(count / kGroup, kGroups));
        Scales scales;
        Format::scales(scales, chunk.at[0], groups);
        Rows<1>::Codes codes[kGroups][2];
        for_groups(groups, [&](int group) INFINIOP_INLINE_LAMBDA {
            codes[group][0] = Format::codes(chunk, group, 0) - uint8_t(Format::kBias);
            codes[group][1] = Format::codes(chunk, group, 1) - uint8_t(Format::kBias);
        });
        spill(codes);
        spill(scales);
        for (int group = 0; group < groups; ++group) {
            INFINIOP_UNROLL
            for (int i = 0; i < kGroup; i += kLanes<float>) {
                const Vec<float> code =
                    load_signed_bytes(reinterpret_cast<const int8_t *>(codes[group]) + i);
                const int half = Format::kSplit && i >= kGroup / 2;
                const Vec<float> scale = splat(scales.scale[half][group]);
                if constexpr (Format::kHasMinimum)
                    store(out + group * kGroup + i,
                          mul_add(code, scale, splat(scales.offset[half][group])));
                else
                    store(out + group * kGroup + i, code * scale);
            }
        }
        chunk.advance(Format::kChunkBytes);
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
