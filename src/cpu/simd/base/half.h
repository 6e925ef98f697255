// The 16-bit floats. They are stored as bits, and loading them gives a vector of F32.
#pragma once

#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct F16 {
    static constexpr uint16_t kInfinityBits = 0x7c00;
    uint16_t bits;
};
struct BF16 {
    static constexpr uint16_t kInfinityBits = 0x7f80;
    uint16_t bits;
};

template <class Storage>
constexpr bool kIsHalf = std::is_same_v<Storage, F16> || std::is_same_v<Storage, BF16>;
// The type that a stored one is computed in.
template <class Storage>
using RealOf = std::conditional_t<kIsHalf<Storage>, float, Storage>;

template <class Storage>
constexpr Storage kMinusInfinity = -kInfinity<Storage>;
template <>
inline constexpr F16 kMinusInfinity<F16> = {0x8000 | F16::kInfinityBits};
template <>
inline constexpr BF16 kMinusInfinity<BF16> = {0x8000 | BF16::kInfinityBits};

// The fallback converts F16 in software, which is too long to repeat in every unrolled loop.
#if INFINIOP_FALLBACK
#define INFINIOP_CONVERSION [[gnu::noinline]] inline
#else
#define INFINIOP_CONVERSION INFINIOP_INLINE
#endif

// 16-bit words, each in the upper half of a 32-bit lane.
INFINIOP_INLINE Vec<uint32_t> load_high_halves(const void *from) {
#if defined(__AVX512F__)
    return Vec<uint32_t>(_mm512_cvtepu16_epi32(load_as<__m256i>(from))) << 16;
#elif defined(__AVX2__)
    // A broadcast is free with the load, which leaves one shuffle within each half.
    const auto order = Vec<uint32_t>{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
    const __m256i words = _mm256_broadcastsi128_si256(load_as<__m128i>(from));
    return Vec<uint32_t>(_mm256_shuffle_epi8(words, __m256i(order)));
#else
    const auto words = Vec<uint16_t>(Vec<uint64_t>{load_as<uint64_t>(from), 0});
    return Vec<uint32_t>(__builtin_shufflevector(Vec<uint16_t>{}, words, 0, 8, 1, 9, 2, 10, 3, 11));
#endif
}

INFINIOP_INLINE Vec<float> load(const BF16 *from) { return Vec<float>(load_high_halves(from)); }

INFINIOP_CONVERSION Vec<float> load(const F16 *from) {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(load_as<__m256i>(from));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(load_as<__m128i>(from));
#elif defined(__aarch64__)
    return __builtin_convertvector(load_as<Vec<__fp16, 4>>(from), Vec<float>);
#else
    const auto bits = load_high_halves(from);
    const auto magnitude = Vec<int32_t>((bits & 0x7fffffff) >> 3);
    // Rebias the exponent by 112; twice for inf and NaN. A subnormal is made as 2^-14 * (1 + m),
    // less 2^-14, since multiplying subnormals takes Intel processors a hundred cycles.
    constexpr int32_t kRebias = 112 << 23, kSmallestNormal = 113 << 23;
    const auto subnormal = magnitude < 1 << 23, special = magnitude >= 31 << 23;
    const auto value =
        Vec<float>(magnitude + kRebias + (special & kRebias) + (subnormal & 1 << 23)) -
        Vec<float>(subnormal & kSmallestNormal);
    return Vec<float>(Vec<uint32_t>(value) | (bits & 0x80000000));
#endif
}

using Halves = Vec<uint16_t, kLanes<float>>;

// The low halves of 32-bit lanes, whose high halves are 0.
INFINIOP_INLINE Halves pack_low_halves(Vec<uint32_t> v) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto words = __m256i(v);
    return Vec<uint16_t, 8>(
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
#else
    return __builtin_convertvector(v, Halves);
#endif
}

INFINIOP_CONVERSION Halves to_f16(Vec<float> v) {
#if defined(__AVX512F__)
    return Halves(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    return Halves(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return Halves(__builtin_convertvector(v, Vec<__fp16, 4>));
#else
    const auto sign = Vec<uint32_t>(v) & 0x80000000, size = Vec<uint32_t>(v) ^ sign;
    // Beside 1/2, F32's last bit is worth 2^-24, as an F16 subnormal's is.
    const auto subnormal = Vec<uint32_t>(Vec<float>(size) + 0.5f) - bit_cast<uint32_t>(0.5f);
    const auto normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const auto finite = Vec<float>(size) < 0x1p-14f ? subnormal : normal;
    const auto special = v == v ? splat(0x7c00u) : splat(0x7e00u);
    return pack_low_halves((Vec<float>(size) < 0x1p16f ? finite : special) | sign >> 16);
#endif
}

// The bits that store `v` as T, rounded to nearest even.
template <class T>
INFINIOP_INLINE auto narrow(Vec<RealOf<T>> v) {
    if constexpr (std::is_same_v<T, BF16>) {
        const auto bits = Vec<uint32_t>(v);
        return pack_low_halves((v == v ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16);
    } else if constexpr (std::is_same_v<T, F16>) {
        return to_f16(v);
    } else {
        return v;
    }
}

// The first `count` lanes, and zeros after them.
template <class Storage>
Vec<RealOf<Storage>> load_partial(const Storage *from, int64_t count) {
    Storage lanes[kLanes<RealOf<Storage>>] = {};
    __builtin_memcpy(lanes, from, count * sizeof(Storage));
    return load(lanes);
}

INFINIOP_INLINE float widen(float value) { return value; }
INFINIOP_INLINE double widen(double value) { return value; }
INFINIOP_INLINE float widen(BF16 value) { return bit_cast<float>(uint32_t(value.bits) << 16); }
INFINIOP_INLINE float widen(F16 value) {
#ifdef __F16C__
    return _cvtsh_ss(value.bits);
#else
    const F16 lanes[kLanes<float>] = {value};
    return load(lanes)[0];
#endif
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
