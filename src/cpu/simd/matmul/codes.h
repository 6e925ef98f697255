// Vectors of 8-bit codes. A vector is made of pieces of 16 bytes, each from another row of weights,
// so that no shuffle has to cross from one piece to another, and any width works alike.
#pragma once

#include "cpu/ops/matmul_kernels.h"
#include "cpu/simd/base/half.h"
#include "cpu/simd/base/pieces.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Quantized values come in groups with one scale. A piece holds half a group.
constexpr int kGroup = 32, kGroups = kChunk / kGroup;
// A quad is four groups, whose scales fill a piece.
constexpr int kQuadLength = 4 * kGroup;
template <class T>
using Four = Vec<T, 4>;

using Bytes = Vec<uint8_t>;
using Words = Vec<int16_t>;
using Ints = Vec<int32_t>;

// A cursor at one column of several rows of weights.
template <int kCount>
struct Rows {
    using Codes = Vec<uint8_t, kCount * kPieceBytes>;
    // The same bytes in wider lanes.
    using Pairs = Vec<uint16_t, 8 * kCount>;
    using Lanes = Vec<uint32_t, 4 * kCount>;
    using Factors = Vec<float, 4 * kCount>;

    // Rows `step` apart. Past the last row of `w`, that one is repeated.
    INFINIOP_INLINE static Rows of(Weights w, int64_t first, int64_t offset, int64_t step = 1) {
        Rows rows;
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            rows.at[i] = reinterpret_cast<const uint8_t *>(w.row(first + i * step) + offset);
        return rows;
    }

    INFINIOP_INLINE void advance(int64_t bytes) {
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            at[i] += bytes;
    }

    INFINIOP_INLINE Codes bytes(int offset) const {
        return load_pieces<Codes>([&](int i) { return at[i] + offset; });
    }

    // Bits [from, from + width) of each byte, moved to start at bit `to`.
    INFINIOP_INLINE Codes field(int offset, int from, int width, int to = 0) const {
        const auto pairs = Pairs(bytes(offset));
        // Named, because g++ -fsanitize=shift loses the type of such a cast beside a vector.
        const uint8_t mask = ((1 << width) - 1) << to;
        return Codes(from >= to ? pairs >> (from - to) : pairs << (to - from)) & mask;
    }

    // 16 for each bit that is set in one half of the 32 at `offset`.
    INFINIOP_INLINE Codes fifth_bits(int offset, int half) const {
        const Codes bits = bytes(offset);
#ifdef __AVX2__
        const Codes spread =
            half ? shuffle_pieces<2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3>(bits, bits)
                 : shuffle_pieces<0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1>(bits, bits);
#else
        // SSE2 cannot shuffle bytes freely.
        const auto twice = Vec<uint16_t>(
            shuffle_pieces<0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7>(bits, bits));
        const auto fours = Vec<uint32_t>(shuffle_pieces<0, 0, 1, 1, 2, 2, 3, 3>(twice, twice));
        const auto spread = Codes(half ? shuffle_pieces<2, 2, 3, 3>(fours, fours)
                                       : shuffle_pieces<0, 0, 1, 1>(fours, fours));
#endif
        const auto places = Codes(Vec<uint64_t, 2 * kCount>{} + 0x8040201008040201);
        return Codes((spread & places) == places) & 16;
    }

    // The first 32 bits of each block in a quad of short ones. Past `blocks`, the lanes are junk.
    template <int kBlockBytes>
    INFINIOP_INLINE Lanes headers(int quad, int blocks) const {
        // A load that starts 4 * i bytes early has block i's in lane i.
        const auto at = [&](int i) INFINIOP_INLINE_LAMBDA {
            return Lanes(bytes(4 * quad * kBlockBytes + min(i, blocks - 1) * (kBlockBytes - 4)));
        };
        return shuffle_pieces<0, 1, 6, 7>(shuffle_pieces<0, 5, 2, 7>(at(0), at(1)),
                                          shuffle_pieces<0, 5, 2, 7>(at(2), at(3)));
    }

    // Four of each piece's eight F16s.
    template <int... kFrom>
    INFINIOP_INLINE static Factors halves(Pairs all) {
        const auto chosen = Vec<uint64_t, 2 * kCount>(shuffle_pieces<kFrom..., kFrom...>(all, all));
#ifdef __AVX2__
        if constexpr (kCount == 1) return _mm_cvtph_ps(__m128i(chosen));
        if constexpr (kCount == 2)
            return _mm256_cvtph_ps(
                _mm256_castsi256_si128(_mm256_permute4x64_epi64(__m256i(chosen), 8)));
#ifdef __AVX512F__
        if constexpr (kCount == 4)
            return _mm512_cvtph_ps(__m256i(__builtin_shufflevector(chosen, chosen, 0, 2, 4, 6)));
#endif
#else
        F16 stored[4];
        __builtin_memcpy(stored, &chosen, sizeof stored);
        return load(stored);
#endif
    }

    const uint8_t *at[kCount];
};

// table[index] for each index, which is below 16.
#if defined(__AVX2__) || defined(__aarch64__)
template <class Codes>
INFINIOP_INLINE Codes look_up(const int8_t *table, Codes indices) {
#ifdef __aarch64__
    asm("tbl %0.16b, {%1.16b}, %0.16b" : "+w"(indices) : "w"(load_as<Codes>(table)));
    return indices;
#else
    if constexpr (sizeof(Codes) == kPieceBytes)
        return Codes(_mm_shuffle_epi8(load_as<__m128i>(table), __m128i(indices)));
    else
        return Codes(INFINIOP_X86(shuffle_epi8)(repeat_piece<Native>(table), Native(indices)));
#endif
}
#else
// SSE2 cannot shuffle bytes freely.
[[gnu::noinline]] inline Bytes look_up(const int8_t *table, Bytes indices) {
    for (int i = 0; i < kPieceBytes; ++i)
        indices[i] = table[indices[i]];
    return indices;
}
#endif

// For each pair of lanes, the sum of the two products.
INFINIOP_INLINE Ints pair_products(Words a, Words b) {
#ifdef INFINIOP_X86
    return Ints(INFINIOP_X86(madd_epi16)(Native(a), Native(b)));
#else
    const auto low = [](Words v) { return Ints(Vec<uint32_t>(v) << 16) >> 16; };
    return low(a) * low(b) + (Ints(a) >> 16) * (Ints(b) >> 16);
#endif
}

#ifdef __AVX2__
// For each pair of lanes, the sum of the products of unsigned bytes and signed ones.
INFINIOP_INLINE Words pair_products(Bytes w, Bytes x) {
    return Words(INFINIOP_X86(maddubs_epi16)(Native(w), Native(x)));
}
#endif

#if defined(__AVX2__) || defined(__aarch64__)
// Adds each lane's four products, where has_dot_product allows it. Arm's codes are signed, and
// x86's unsigned. It is spelt in assembly because the code around it has to run on other processors
// too.
INFINIOP_INLINE Ints dot_product(Ints sum, Bytes codes, Bytes x) {
#if defined(__AVX512F__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(x));
#elif defined(__AVX2__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(x));
#elif defined(__ARM_FEATURE_DOTPROD)
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(codes), "w"(x));
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(codes), "w"(x));
#endif
    return sum;
}
#endif

INFINIOP_INLINE Vec<float> load_signed_bytes(const int8_t *from) {
#if defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load_as<__m128i>(from)));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_ps(
        _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i *>(from))));
#else
    const auto bytes = Vec<uint8_t>(Vec<uint32_t>{load_as<uint32_t>(from)});
    const auto words = Vec<uint16_t>(
        __builtin_shufflevector(bytes, bytes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7));
    return __builtin_convertvector(
        Vec<int32_t>(__builtin_shufflevector(words, words, 0, 0, 1, 1, 2, 2, 3, 3)) >> 24,
        Vec<float>);
#endif
}

// Stores a piece of signed bytes as 8-bit or 16-bit codes.
template <class Code>
INFINIOP_INLINE void store_codes(Code *out, Vec<uint8_t, kPieceBytes> codes) {
    if constexpr (sizeof(Code) == 1) {
        __builtin_memcpy(out, &codes, sizeof codes);
    } else {
#ifdef __AVX2__
        const __m256i words = _mm256_cvtepi8_epi16(__m128i(codes));
        __builtin_memcpy(out, &words, sizeof words);
#else
        store(out,
              Words(shuffle_pieces<0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7>(codes, codes)) >>
                  8);
        store(out + 8,
              Words(shuffle_pieces<8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15>(
                  codes, codes)) >>
                  8);
#endif
    }
}

// The lanes of a vector as bytes, which hold them.
INFINIOP_INLINE void store_bytes(void *out, Vec<int32_t> v) {
#if defined(__AVX512F__)
    _mm_storeu_si128(static_cast<__m128i *>(out), _mm512_cvtepi32_epi8(__m512i(v)));
#elif defined(__AVX2__)
    const auto words = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(v)),
                                       _mm256_extracti128_si256(__m256i(v), 1));
    _mm_storel_epi64(static_cast<__m128i *>(out), _mm_packs_epi16(words, words));
#else
    const auto bytes = __builtin_convertvector(v, Vec<int8_t, kLanes<float>>);
    __builtin_memcpy(out, &bytes, sizeof bytes);
#endif
}

// Makes the compiler treat an array as memory: broadcasting from there costs no shuffle.
template <class T>
INFINIOP_INLINE void spill(T &array) {
    asm("" : "+m"(array));
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
