// Vectors of 8-bit codes. Quantised values come in groups of 32, so these stop at 32 bytes; where
// vectors have 16, a group is two parts.
#pragma once

#include "cpu/matmul_kernels.h"
#include "cpu/simd/half.h"

#define INFINIOP_UNROLL _Pragma("GCC unroll 16")

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

constexpr int kGroup = 32, kGroups = kChunk / kGroup;
constexpr int kPartLength = kVectorBytes < kGroup ? kVectorBytes : kGroup,
              kParts = kGroup / kPartLength;

template <class T>
using Part = Vec<T, kPartLength / sizeof(T)>;
using Codes = Part<uint8_t>;

template <class T>
INFINIOP_INLINE Part<T> splat_part(T value) {
    return value - Part<T>{};
}

// Bits [shift, shift + width) of each byte.
INFINIOP_INLINE Codes bit_field(const uint8_t *from, int shift, int width) {
    return Codes(load_as<Part<uint16_t>>(from) >> shift) & uint8_t((1 << width) - 1);
}
// Each byte stays below 256.
INFINIOP_INLINE Codes times_16(Codes codes) { return Codes(Part<uint16_t>(codes) << 4); }

// Of 16 bytes, the low nibbles and then the high ones.
INFINIOP_INLINE Codes nibbles(const uint8_t *from, [[maybe_unused]] int part) {
#ifdef __AVX2__
    const auto both = Part<uint32_t>(_mm256_broadcastsi128_si256(load_as<__m128i>(from)));
    return Codes(both >> Part<uint32_t>{0, 0, 0, 0, 4, 4, 4, 4}) & 15;
#else
    return bit_field(from, 4 * part, 4);
#endif
}

// 16 for each of 32 bits that is set.
INFINIOP_INLINE Codes fifth_bits(const uint8_t *from, [[maybe_unused]] int part) {
    constexpr uint64_t kEachByte = 0x0101010101010101;
#ifdef __AVX2__
    const auto order = __m256i(Part<uint64_t>{0, 1, 2, 3} * kEachByte);
    const auto spread =
        Codes(_mm256_shuffle_epi8(__m256i(splat_part(load_as<uint32_t>(from))), order));
#else
    const auto spread =
        Codes(Part<uint64_t>{from[2 * part] * kEachByte, from[2 * part + 1] * kEachByte});
#endif
    const auto places = Codes(splat_part(uint64_t(0x8040201008040201)));
    return Codes((spread & places) == places) & 16;
}

// For each pair of 16-bit lanes, the sum of the two products.
template <class Words>
INFINIOP_INLINE auto pair_products(Words a, Words b) {
    using Sums = Vec<int32_t, sizeof(Words) / 4>;
#ifdef __SSE2__
    if constexpr (sizeof a == 16) return Sums(_mm_madd_epi16(__m128i(a), __m128i(b)));
#ifdef __AVX2__
    if constexpr (sizeof a == 32) return Sums(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#endif
#ifdef __AVX512BW__
    if constexpr (sizeof a == 64) return Sums(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#endif
#else
    const auto low = [](Words v) { return Sums(Vec<uint32_t>(v) << 16) >> 16; };
    return low(a) * low(b) + (Sums(a) >> 16) * (Sums(b) >> 16);
#endif
}

// For each four bytes, the sum of the products. x is signed, and never -128.
template <bool kSigned>
INFINIOP_INLINE Part<int32_t> quad_products(Codes w, Codes x) {
#ifdef __AVX2__
    // The instruction takes one unsigned factor, so a signed one hands its sign to the other.
    const auto a = __m256i(w), b = __m256i(x);
    const auto pairs = kSigned ? _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a))
                               : _mm256_maddubs_epi16(a, b);
    return pair_products(Part<int16_t>(pairs), splat_part<int16_t>(1));
#else
    using Words = Part<int16_t>;
    const auto even = [](Codes v) { return Words(Part<uint16_t>(v) << 8) >> 8; };
    return pair_products(even(w), even(x)) + pair_products(Words(w) >> 8, Words(x) >> 8);
#endif
}

// Eight signed bytes.
INFINIOP_INLINE void bytes_to_floats(float *out, uint64_t bytes, float scale) {
#ifdef __AVX2__
    _mm256_storeu_ps(out,
                     _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes))) * scale);
#else
    for (int i = 0; i < 8; ++i)
        out[i] = int8_t(bytes >> 8 * i) * scale;
#endif
}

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

// Signed bytes as 16-bit words.
INFINIOP_INLINE void store_words(int16_t *out, Codes codes) {
#ifdef __AVX2__
    const Part<int16_t> words[] = {
        Part<int16_t>(_mm256_cvtepi8_epi16(_mm256_castsi256_si128(__m256i(codes)))),
        Part<int16_t>(_mm256_cvtepi8_epi16(_mm256_extracti128_si256(__m256i(codes), 1)))};
#else
    const Part<int16_t> words[] = {
        Part<int16_t>(__builtin_shufflevector(codes, codes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6,
                                              6, 7, 7)) >>
            8,
        Part<int16_t>(__builtin_shufflevector(codes, codes, 8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13,
                                              13, 14, 14, 15, 15)) >>
            8};
#endif
    __builtin_memcpy(out, &words[0], sizeof words[0]);
    __builtin_memcpy(out + kPartLength / 2, &words[1], sizeof words[1]);
}

// One F16 from each of `count` blocks, up to eight; the rest of `out` is 0.
template <int kBlockBytes>
INFINIOP_INLINE void gather_halves(float *out, const uint8_t *first, int count) {
    using Words = Vec<uint16_t, 8>;
    Words halves{};
    if (count == 8) {
        // A load that starts 2 * i bytes early has block i's half in lane i.
        const auto at = [=](int i) { return load_as<Words>(first + i * (kBlockBytes - 2)); };
#ifdef __AVX2__
        // Blends, as a tree. Those of 32 bits can use any port.
        const auto pair = [=](int i) {
            return _mm_blend_epi16(__m128i(at(i)), __m128i(at(i + 1)), 0xaa);
        };
        halves = Words(_mm_blend_epi32(_mm_blend_epi32(pair(0), pair(2), 2),
                                       _mm_blend_epi32(pair(4), pair(6), 8), 12));
#else
        INFINIOP_UNROLL
        for (int i = 0; i < 8; ++i)
            halves |= at(i) & Words(lane_indices<Words>() == uint16_t(i));
#endif
    } else {
        INFINIOP_UNROLL
        for (int i = 0; i < 7; ++i)
            if (i < count) halves[i] = load_as<uint16_t>(first + i * kBlockBytes);
    }
#ifdef __AVX2__
    _mm256_storeu_ps(out, _mm256_cvtph_ps(__m128i(halves)));
#else
    F16 stored[8];
    __builtin_memcpy(stored, &halves, sizeof stored);
    store(out, load(stored)), store(out + 4, load(stored + 4));
#endif
}

// The lanes of a vector as bytes, which hold them.
INFINIOP_INLINE void store_bytes(void *out, Vec<int32_t> v) {
#if defined(__AVX2__) && !defined(__AVX512F__)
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
