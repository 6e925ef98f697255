// ggml's block formats. Each says how to read a chunk as eight groups of 32 codes, and every kernel
// is written once in those terms: value = scale * (code - kBias) + minimum.
//
//   kChunkBytes   of 256 values
//   kBlockLength  32 or 256
//   kCodeBits     below 8 and unsigned, or else 8 and signed
//   kBias, kHasMinimum
//   kSplit        whether the two halves of a group have different scales
//   scales(out, chunk, groups)
//   codes(rows, group, half)
#pragma once

#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct Scales {
    alignas(32) float scale[2][kGroups]; // the second row is for the upper halves of split groups
    alignas(32) float offset[kGroups];   // the minimum, if the format has one
};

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
        if constexpr (kHasMinimum) gather_halves<kBlockBytes>(out.offset, chunk + 2, groups);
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
        scale_bytes(out.scale[0], out.offset, six_bits, widen(load_as<F16>(chunk)),
                    widen(F16{uint16_t(load_as<uint16_t>(chunk + 2) ^ 0x8000)}));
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
        const auto pairs = load_as<Vec<uint8_t, 16>>(chunk + 192);
        const float factor = widen(load_as<F16>(chunk + 208));
        scale_bytes(
            out.scale[0], out.scale[1],
            shuffle_pieces<0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15>(pairs, pairs),
            factor, factor);
    }

    template <class Chunks>
    INFINIOP_INLINE static auto codes(const Chunks &rows, int group, int half) {
        const int body = half * kPieceBytes, side = group / 4, quarter = group % 4;
        return rows.field(body + 64 * side + 32 * (quarter % 2), quarter / 2 * 4, 4) |
               rows.field(body + 128 + 32 * side, 2 * quarter, 2, 4);
    }
};

// A format as scale * code + offset. A split group would need two offsets, so its bias goes into
// the codes instead, which are then signed.
template <class Format>
struct Affine {
    static constexpr bool kSplit = Format::kSplit, kHasOffsets = Format::kCodeBits < 8 && !kSplit;

    INFINIOP_INLINE static void scales(Scales &out, const uint8_t *chunk, int groups) {
        Format::scales(out, chunk, groups);
        if constexpr (kHasOffsets && !Format::kHasMinimum)
            for (int i = 0; i < kGroups; ++i)
                out.offset[i] = out.scale[0][i] * -Format::kBias;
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

template <class Stored>
[[gnu::noinline]] void dequantize(float *out, const std::byte *blocks, int64_t count) {
    using Format = Affine<Stored>;
    Rows<1> chunk = {{reinterpret_cast<const uint8_t *>(blocks)}};
    for (; count > 0; count -= kChunk, out += kChunk) {
        const int groups = int(min<int64_t>(count / kGroup, kGroups));
        Scales scales;
        Format::scales(scales, chunk.at[0], groups);
        Rows<1>::Codes codes[kGroups][2];
        for_groups(groups, [&](int group) INFINIOP_INLINE_LAMBDA {
            codes[group][0] = Format::codes(chunk, group, 0);
            codes[group][1] = Format::codes(chunk, group, 1);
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
                if constexpr (Format::kHasOffsets)
                    store(out + group * kGroup + i,
                          mul_add(code, scale, splat(scales.offset[group])));
                else
                    store(out + group * kGroup + i, code * scale);
            }
        }
        chunk.advance(Stored::kChunkBytes);
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
