// ggml's block formats. Each says how to read a chunk as eight groups of 32 codes, and every kernel
// is written once in those terms: value = scale * (code - kBias) + minimum.
//
//   kChunkBytes   of 256 values
//   kBlockLength  32 or 256
//   kCodeBits     below 8 and unsigned, or else 8 and signed
//   kBias, kHasMinimum
//   kSplit        whether the two halves of a group have different scales and minima
//   scales(rows, quad, groups)  for a quad of which only the first `groups` need exist
//   codes(rows, group, half)
#pragma once

#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The scales of a quad, with a row of weights in each piece. The second of each is for the upper
// halves of split groups.
template <int kCount>
struct Scales {
    typename Rows<kCount>::Factors scale[2], minimum[2];
};

// The K formats' scales are small integers times an F16 factor. This is the kIndex-th F16 of the 16
// bytes at `offset`, in every lane, over 2^24 since `scaled` has the integers in upper bytes.
template <int kIndex, int kCount>
INFINIOP_INLINE auto factor(const Rows<kCount> &rows, int offset) {
    constexpr int kFirst = kIndex / 4 * 4, kLane = kIndex % 4;
    const auto four = Rows<kCount>::template halves<kFirst, kFirst + 1, kFirst + 2, kFirst + 3>(
                          typename Rows<kCount>::Pairs(rows.bytes(offset))) *
                      0x1p-24f;
    return shuffle_pieces<kLane, kLane, kLane, kLane>(four, four);
}

// A quad's signed integers, which are the upper bytes of `pairs` over zeros, times a factor.
template <class Pairs, class Factors>
INFINIOP_INLINE Factors scaled(Pairs pairs, int quad, Factors factor) {
    const Pairs lanes = quad ? shuffle_pieces<4, 12, 5, 13, 6, 14, 7, 15>(Pairs{}, pairs)
                             : shuffle_pieces<0, 8, 1, 9, 2, 10, 3, 11>(Pairs{}, pairs);
    return __builtin_convertvector(MaskOf<Factors>(lanes), Factors) * factor;
}

// The same for both halves of each group, from a byte for each.
template <class Codes, class Factors>
INFINIOP_INLINE void scale_halves(Factors (&out)[2], Codes bytes, int quad, Factors factor) {
    const auto pairs = Vec<uint16_t, sizeof(Codes) / 2>(bytes);
    out[0] = scaled(pairs << 8, quad, factor);
    out[1] = scaled(pairs & 0xff00, quad, factor);
}

// Blocks of 32: an F16 scale, perhaps an F16 minimum, perhaps the fifth bits, then the codes.
template <int kBits, bool kWithMinimum>
struct SimpleFormat {
    static constexpr bool kSplit = false, kHasMinimum = kWithMinimum;
    static constexpr int kCodeBits = kBits,
                         kBias = kHasMinimum || kBits == 8 ? 0 : 1 << (kBits - 1);
    static constexpr int kHeaderBytes = kHasMinimum ? 4 : 2, kBlockBytes = kHeaderBytes + 4 * kBits;
    static constexpr int kBlockLength = kGroup, kChunkBytes = kGroups * kBlockBytes;

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int groups) {
        using Chunks = Rows<kCount>;
        const auto headers =
            typename Chunks::Pairs(rows.template headers<kBlockBytes>(quad, groups));
        Scales<kCount> out = {{Chunks::template halves<0, 2, 4, 6>(headers)}, {}};
        if constexpr (kHasMinimum) out.minimum[0] = Chunks::template halves<1, 3, 5, 7>(headers);
        return out;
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

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int) {
        Scales<kCount> out;
        scale_halves(out.scale, rows.field(0, 0, 4), quad, factor<6>(rows, 68));
        scale_halves(out.minimum, rows.field(0, 4, 4), quad, -factor<7>(rows, 68));
        return out;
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

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int) {
        // Lanes 1 and 2 have the scales' low nibbles, and lane 3 their top pairs of bits.
        using Lanes = typename Rows<kCount>::Lanes;
        const auto words = Lanes(rows.bytes(92));
        const Lanes lane = lane_indices<Lanes>() % 4;
        const Lanes low = shuffle_pieces<1, 2, 1, 2>(words, words) >> lane / 2 * 4,
                    top = shuffle_pieces<3, 3, 3, 3>(words, words) >> lane * 2;
        const auto six_bits =
            typename Rows<kCount>::Codes((low & 0x0f0f0f0f) | (top & 0x03030303) << 4);
        Scales<kCount> out = {};
        scale_halves(out.scale, six_bits - 32, quad, factor<7>(rows, 94));
        return out;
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

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int) {
        // The first four are the low bits of a word. The others are a nibble and those bytes' top
        // bits. The lanes are the scales' two words, and then the minima's.
        using Chunks = Rows<kCount>;
        using Lanes = typename Chunks::Lanes;
        const auto header = Lanes(rows.bytes(0));
        const Lanes low =
                        shuffle_pieces<1, 3, 2, 3>(header, header) >> each_piece<Lanes>(0, 0, 0, 4),
                    top = shuffle_pieces<1, 1, 2, 2>(header, header) >> 2;
        const auto six_bits = typename Chunks::Codes(
            (low & each_piece<Lanes>(0x3f3f3f3f, 0x0f0f0f0f, 0x3f3f3f3f, 0x0f0f0f0f)) |
            (top & each_piece<Lanes>(0, 0x30303030, 0, 0x30303030)));
        const typename Chunks::Codes zeros = {};
        const auto scales = typename Chunks::Pairs(
                       shuffle_pieces<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(
                           zeros, six_bits)),
                   minima = typename Chunks::Pairs(
                       shuffle_pieces<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(
                           zeros, six_bits));
        return {{scaled(scales, quad, factor<0>(rows, 0))},
                {scaled(minima, quad, -factor<1>(rows, 0))}};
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

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int) {
        Scales<kCount> out = {};
        scale_halves(out.scale, rows.bytes(192), quad, factor<7>(rows, 194));
        return out;
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = half * kPieceBytes, side = group / 4, quarter = group % 4;
        return rows.field(body + 64 * side + 32 * (quarter % 2), quarter / 2 * 4, 4) |
               rows.field(body + 128 + 32 * side, 2 * quarter, 2, 4);
    }
};

// Formats whose groups are 16 bytes of indices into a table of codes, kGroupBytes apart from
// kFirstByte on.
template <const int8_t *kCodes, int kFirstByte, int kGroupBytes>
struct TableFormat {
    static constexpr bool kSplit = false, kHasMinimum = false;

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        return look_up(kCodes, rows.field(kFirstByte + group * kGroupBytes, 4 * half, 4));
    }
};

inline constexpr int8_t kNonLinearCodes[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                             1,    13,   25,  38,  53,  69,  89,  113};

// Blocks of 32: an F16 scale, then the indices.
struct IQ4NLFormat : TableFormat<kNonLinearCodes, 2, 18> {
    static constexpr int kCodeBits = 8, kBias = 0, kBlockLength = kGroup,
                         kChunkBytes = kGroups * 18;

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int groups) {
        return SimpleFormat<4, false>::scales(rows, quad, groups);
    }
};

// An F16 factor, the top pairs of bits and the low nibbles of eight scales that exceed their values
// by 32, then the indices.
struct IQ4XSFormat : TableFormat<kNonLinearCodes, 8, 16> {
    static constexpr int kCodeBits = 8, kBias = 0, kBlockLength = kChunk, kChunkBytes = 136;

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int) {
        using Chunks = Rows<kCount>;
        using Lanes = typename Chunks::Lanes;
        const auto header = Lanes(rows.bytes(0));
        const Lanes group = lane_indices<Lanes>() % 4 + 4 * quad;
        // The six bits go into each lane's upper byte.
        const Lanes top = shuffle_pieces<0, 0, 0, 0>(header, header) >> (16 + 2 * group) & 3,
                    low = shuffle_pieces<1, 1, 1, 1>(header, header) >> 4 * group & 15;
        const auto scales = MaskOf<Lanes>(top << 28 | low << 24) - (32 << 24);
        return {{__builtin_convertvector(scales, typename Chunks::Factors) * factor<0>(rows, 0)},
                {}};
    }
};

// Twice the values of the 4-bit float E2M1, plus 12. Small unsigned codes multiply faster.
inline constexpr int8_t kE2M1Codes[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

// Blocks of 32: a byte e for the scale 2^(e - 128), then the indices.
struct MXFP4Format : TableFormat<kE2M1Codes, 1, 17> {
    static constexpr int kCodeBits = 5, kBias = 12, kBlockLength = kGroup,
                         kChunkBytes = kGroups * 17;

    template <int kCount>
    INFINIOP_INLINE static Scales<kCount> scales(const Rows<kCount> &rows, int quad, int groups) {
        // The first two powers are subnormal.
        using Factors = typename Rows<kCount>::Factors;
        const auto e = MaskOf<Factors>(rows.template headers<17>(quad, groups) & 255);
        return {{Factors(max((e - 1) * (1 << 23), (e + 1) * (1 << 21)))}, {}};
    }
};

// The second rows are for the upper halves of split groups.
struct ChunkScales {
    alignas(32) float scale[2][kGroups], offset[2][kGroups];
};

// A format as scale * code + kOffsetFactor * offset, where the factor stands apart because its
// product with a scale of MXFP4 may overflow. The bias of a split group goes into the codes
// instead, which are then signed.
template <class Format>
struct Affine {
    static constexpr bool kSplit = Format::kSplit,
                          kHasOffsets = Format::kHasMinimum || (Format::kBias != 0 && !kSplit);
    static constexpr float kOffsetFactor = Format::kHasMinimum ? 1 : -Format::kBias;

    // Writes those of each row to out(row).
    template <int kCount, class Out>
    INFINIOP_INLINE static void scales(Out out, const Rows<kCount> &rows, int groups) {
        INFINIOP_UNROLL
        for (int quad = 0; quad < 2; ++quad) {
            if (4 * quad >= groups) break;
            const Scales<kCount> all = Format::scales(rows, quad, groups - 4 * quad);
            over_tile<kCount, kSplit ? 2 : 1>([&](int row, int part) INFINIOP_INLINE_LAMBDA {
                const auto put = [&](float *to, auto from) INFINIOP_INLINE_LAMBDA {
                    const Four<float> four = piece_of(from, row);
                    __builtin_memcpy(to + 4 * quad, &four, sizeof four);
                };
                put(out(row).scale[part], all.scale[part]);
                if constexpr (kHasOffsets)
                    put(out(row).offset[part],
                        Format::kHasMinimum ? all.minimum[part] : all.scale[part]);
            });
        }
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

// How many groups the next chunk of `length` values has. With long blocks that is a constant.
template <class Format>
INFINIOP_INLINE int groups_in(int64_t length) {
    return Format::kBlockLength == kChunk ? kGroups : int(min<int64_t>(length / kGroup, kGroups));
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
        const int groups = groups_in<Format>(count);
        ChunkScales scales;
        Affine<Format>::scales([&](int) -> ChunkScales & { return scales; }, chunk, groups);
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
