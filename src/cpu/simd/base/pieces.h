// A vector as pieces of 16 bytes. Within those, every instruction set shuffles cheaply.
#pragma once

#include "cpu/simd/base/vec.h"

#include <utility>

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

constexpr int kPieceBytes = 16, kPieces = kVectorBytes / kPieceBytes;

// Piece i comes from address(i).
template <class V, class Address>
INFINIOP_INLINE V load_pieces(Address address) {
    if constexpr (sizeof(V) == kPieceBytes) return load_as<V>(address(0));
#ifdef __AVX2__
    [[maybe_unused]] const auto piece = [&](int i) { return load_as<__m128i>(address(i)); };
    // Zen 3 inserts one piece a cycle, but broadcasts with the load and blends on any port.
    if constexpr (sizeof(V) == 32)
        return V(_mm256_blend_epi32(_mm256_castsi128_si256(piece(0)),
                                    _mm256_broadcastsi128_si256(piece(1)), 0xf0));
#endif
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) {
        const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(piece(0)), piece(1), 1);
        return V(_mm512_inserti32x4(_mm512_inserti32x4(two, piece(2), 2), piece(3), 3));
    }
#endif
}

// Loads 16 bytes into every piece.
template <class V>
INFINIOP_INLINE V repeat_piece(const void *from) {
#if defined(__AVX512F__)
    return V(_mm512_broadcast_i32x4(load_as<__m128i>(from)));
#elif defined(__AVX2__)
    return V(_mm256_broadcastsi128_si256(load_as<__m128i>(from)));
#else
    return load_as<V>(from);
#endif
}

// The same four lanes in each piece.
template <class V>
INFINIOP_INLINE V each_piece(LaneOf<V> a, LaneOf<V> b, LaneOf<V> c, LaneOf<V> d) {
    const V lane = lane_indices<V>() % 4;
    return (V(lane == 0) & a) | (V(lane == 1) & b) | (V(lane == 2) & c) | (V(lane == 3) & d);
}

template <class V>
INFINIOP_INLINE auto piece_of(V v, int index) {
    struct Pieces {
        Vec<LaneOf<V>, kPieceBytes / sizeof(LaneOf<V>)> all[sizeof(V) / kPieceBytes];
    };
    return bit_cast<Pieces>(v).all[index];
}

template <class V>
INFINIOP_INLINE auto sum_pieces(V v) {
    auto sum = piece_of(v, 0);
    INFINIOP_UNROLL
    for (int i = 1; i < kPieces; ++i)
        sum += piece_of(v, i);
    return sum;
}

// The lanes of one half of `a` and of `b`, by turns. Unlike the rest, this crosses pieces.
template <int kHalf, class V, int... kLane>
INFINIOP_INLINE V interleave(V a, V b, std::integer_sequence<int, kLane...>) {
    constexpr int kCount = sizeof...(kLane);
    return __builtin_shufflevector(a, b, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
}

template <int... kFrom, class V, int... kLane>
INFINIOP_INLINE V shuffle_pieces(V a, V b, std::integer_sequence<int, kLane...>) {
    constexpr int kPattern[] = {kFrom...}, kLength = sizeof...(kFrom), kAll = sizeof...(kLane);
    return __builtin_shufflevector(a, b,
                                   (kPattern[kLane % kLength] / kLength * kAll +
                                    kLane / kLength * kLength +
                                    kPattern[kLane % kLength] % kLength)...);
}
// One shuffle in each piece. `kFrom` counts the lanes of a's piece, and on into b's.
template <int... kFrom, class V>
INFINIOP_INLINE V shuffle_pieces(V a, V b) {
    return shuffle_pieces<kFrom...>(
        a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(LaneOf<V>)>{});
}

// In each piece, the even or the odd 32-bit words of a, and then those of b.
template <int kParity, class V>
INFINIOP_INLINE V alternate_words(V a, V b) {
    return V(shuffle_pieces<kParity, kParity + 2, kParity + 4, kParity + 6>(Vec<float>(a),
                                                                            Vec<float>(b)));
}

// Transposes the square of 32-bit words that four vectors have in each piece.
template <class V>
INFINIOP_INLINE void transpose_pieces(V (&v)[4]) {
    const V low[] = {shuffle_pieces<0, 4, 1, 5>(v[0], v[1]),
                     shuffle_pieces<0, 4, 1, 5>(v[2], v[3])},
            high[] = {shuffle_pieces<2, 6, 3, 7>(v[0], v[1]),
                      shuffle_pieces<2, 6, 3, 7>(v[2], v[3])};
    v[0] = shuffle_pieces<0, 1, 4, 5>(low[0], low[1]);
    v[1] = shuffle_pieces<2, 3, 6, 7>(low[0], low[1]);
    v[2] = shuffle_pieces<0, 1, 4, 5>(high[0], high[1]);
    v[3] = shuffle_pieces<2, 3, 6, 7>(high[0], high[1]);
}

// Adds neighbouring lanes, of a and then of b. Twice over, it sums four vectors into four lanes.
template <class V>
INFINIOP_INLINE V fold_pair(V a, V b) {
    return alternate_words<0>(a, b) + alternate_words<1>(a, b);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
