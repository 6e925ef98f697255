// Vectors as wide as the instruction set that this file is compiled for. Arithmetic, comparisons
// and `?:` are the compiler's own; this adds what they lack.
//
// Everything in src/cpu/simd lives in the instruction set's namespace and calls no inline function
// from outside it, the standard library's included: the linker keeps one copy of such a function,
// and might hand the AVX-512 one to every caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __x86_64__
// GCC 12 takes the intrinsics' "undefined" vectors for uninitialised ones.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h> // much quicker to read
#endif
#pragma GCC diagnostic pop
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INFINIOP_SANITIZED 1
#elif defined(__has_feature) // clang lacks GCC's two macros
#define INFINIOP_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define INFINIOP_SANITIZED 0
#endif

// On x86-64, the portable kernels serve only processors from before AVX2. They are built in fewer
// variants there, which gives the same results and a much quicker build.
#if defined(__x86_64__) && !defined(__AVX2__)
#define INFINIOP_FALLBACK 1
#else
#define INFINIOP_FALLBACK 0
#endif

#if INFINIOP_SANITIZED
// Every copy would bring its own checks, and take several times as long to compile.
#define INFINIOP_INLINE inline
#define INFINIOP_INLINE_LAMBDA
#define INFINIOP_UNROLL
#else
#define INFINIOP_INLINE [[gnu::always_inline]] inline
#define INFINIOP_INLINE_LAMBDA __attribute__((always_inline))
// For a loop whose index has to be a constant, as when it picks a register. Left alone, such a loop
// may be vectorized instead, which moves a few pointers into a vector and out again.
#define INFINIOP_UNROLL _Pragma("GCC unroll 16")
#endif

// For a loop that is unrolled only to save its overhead.
#if INFINIOP_SANITIZED || INFINIOP_FALLBACK
#define INFINIOP_UNROLL_BY(count)
#else
#define INFINIOP_PRAGMA(text) _Pragma(#text)
#define INFINIOP_UNROLL_BY(count) INFINIOP_PRAGMA(GCC unroll count)
#endif

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

constexpr bool kIsFallback = INFINIOP_FALLBACK;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::Type;

template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>>;
template <class V>
using LaneOf = std::decay_t<decltype(V{}[0])>;
// What a comparison gives: integers as wide as V's lanes, -1 for true.
template <class V>
using MaskOf = decltype(V{} < V{});

template <class Real>
constexpr Real kInfinity = Real(__builtin_inf());
template <class Real>
constexpr Real kNan = Real(__builtin_nan(""));
template <class Real>
constexpr Real kLargest = sizeof(Real) == 4 ? Real(__FLT_MAX__) : Real(__DBL_MAX__);

template <class To, class From>
INFINIOP_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
INFINIOP_INLINE Vec<T> splat(T value) {
    return value - Vec<T>{}; // unlike a sum, this keeps -0
}

// 0, 1, 2, ...
template <class V>
INFINIOP_INLINE V lane_indices() {
    V indices{};
    for (size_t lane = 0; lane < sizeof(V) / sizeof(LaneOf<V>); ++lane)
        indices[lane] = LaneOf<V>(lane);
    return indices;
}

// Loads and stores take any alignment.
template <class V>
INFINIOP_INLINE V load_as(const void *from) {
    V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}
template <class T, class = IfNumber<T>>
INFINIOP_INLINE Vec<T> load(const T *from) {
    return load_as<Vec<T>>(from);
}
template <class T, class = IfNumber<T>>
INFINIOP_INLINE void store(T *to, Vec<T> v) {
    __builtin_memcpy(to, &v, sizeof v);
}

// Calls body(row, column) over a tile, unrolled so that its sums stay in registers.
template <int kRows, int kColumns, class Body>
INFINIOP_INLINE void over_tile(Body body) {
    INFINIOP_UNROLL
    for (int row = 0; row < kRows; ++row) {
        INFINIOP_UNROLL
        for (int column = 0; column < kColumns; ++column)
            body(row, column);
    }
}

// Makes the compiler hold `v` in a register here. Left alone, GCC repeats a load for each of its
// uses, and puts off the additions of an unrolled sum until its terms have to be spilled.
template <class V>
INFINIOP_INLINE V in_register(V v) {
#if defined(__x86_64__)
    asm("" : "+v"(v));
#elif defined(__aarch64__)
    asm("" : "+w"(v));
#endif
    return v;
}

// Makes the compiler store an array here, and load it again afterwards. Left alone, it would merge
// the loops on either side.
template <class T>
INFINIOP_INLINE T *in_memory(T *array) {
    asm volatile("" : : "r"(array) : "memory");
    return array;
}

// max and min serve scalars too. If either argument is NaN, they give `b`.
template <class V>
INFINIOP_INLINE V max(V a, V b) {
    return a > b ? a : b;
}
template <class V>
INFINIOP_INLINE V min(V a, V b) {
    return a < b ? a : b;
}

#if defined(__AVX512F__)
#define INFINIOP_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define INFINIOP_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define INFINIOP_X86(name) _mm_##name
#endif

#ifdef INFINIOP_X86
// What the integer intrinsics take.
using Native = Vec<long long>;

// Beside a constant, GCC would make a comparison and a blend of the forms above.
INFINIOP_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return INFINIOP_X86(max_ps)(a, b); }
INFINIOP_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return INFINIOP_X86(min_ps)(a, b); }
#endif

// a * b + c, rounded once where the instruction set can.
template <class V>
INFINIOP_INLINE V mul_add(V a, V b, V c) {
#ifdef __FMA__
    if constexpr (std::is_same_v<V, Vec<float>>) return INFINIOP_X86(fmadd_ps)(a, b, c);
    if constexpr (std::is_same_v<V, Vec<double>>) return INFINIOP_X86(fmadd_pd)(a, b, c);
    if constexpr (std::is_same_v<V, Vec<float, 8>>) return _mm256_fmadd_ps(a, b, c);
#endif
    return a * b + c;
}

// c0 + c1 * x + c2 * x^2 + ...
template <class V, class... Higher>
INFINIOP_INLINE V polynomial(V x, double c0, Higher... higher) {
    if constexpr (sizeof...(higher) == 0)
        return splat(LaneOf<V>(c0));
    else
        return mul_add(polynomial(x, higher...), x, splat(LaneOf<V>(c0)));
}

// 2^r for |r| <= 1/2: the minimax fit that is 1 at 0, with a relative error of 1.1e-7.
template <class V>
INFINIOP_INLINE V exp2_fraction(V r) {
    return polynomial(r, 1.0, 0.6931470037, 0.2402224243, 5.550733581e-2, 9.671512991e-3,
                      1.326472731e-3);
}

// Folds the lanes into one, half onto half.
template <class V, class Combine>
INFINIOP_INLINE LaneOf<V> reduce(V v, Combine combine) {
    constexpr int kCount = sizeof(V) / sizeof(LaneOf<V>);
    if constexpr (kCount == 2) {
        return combine(v[0], v[1]);
    } else {
        struct Halves {
            Vec<LaneOf<V>, kCount / 2> low, high;
        };
        const auto halves = bit_cast<Halves>(v);
        return reduce(combine(halves.low, halves.high), combine);
    }
}
template <class V>
INFINIOP_INLINE LaneOf<V> reduce_sum(V v) {
    return reduce(v, [](auto a, auto b) { return a + b; });
}
template <class V>
INFINIOP_INLINE LaneOf<V> reduce_max(V v) {
    return reduce(v, [](auto a, auto b) { return max(a, b); });
}

// Whether a comparison holds in any lane.
template <class Mask>
INFINIOP_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
    return _mm512_test_epi64_mask(__m512i(mask), __m512i(mask)) != 0;
#elif defined(__AVX2__)
    return _mm256_movemask_epi8(__m256i(mask)) != 0;
#elif defined(__SSE2__)
    return _mm_movemask_epi8(__m128i(mask)) != 0;
#else
    return (Vec<uint64_t>(mask)[0] | Vec<uint64_t>(mask)[1]) != 0;
#endif
}

// As many doubles as a vector has floats.
struct Wide {
    Vec<double> low, high;
};

INFINIOP_INLINE Wide to_double(Vec<float> v) {
#if defined(__AVX512F__)
    return {_mm512_cvtps_pd(_mm512_castps512_ps256(v)),
            _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1))};
#elif defined(__AVX2__)
    return {_mm256_cvtps_pd(_mm256_castps256_ps128(v)),
            _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))};
#else
    return {Vec<double>{v[0], v[1]}, Vec<double>{v[2], v[3]}};
#endif
}

INFINIOP_INLINE Vec<float> to_float(Wide v) {
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(v.low)),
                              _mm512_cvtpd_ps(v.high), 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(_mm256_cvtpd_ps(v.high), _mm256_cvtpd_ps(v.low));
#else
    return Vec<float>{float(v.low[0]), float(v.low[1]), float(v.high[0]), float(v.high[1])};
#endif
}

// Rounds to odd: cuts off the bits that F32 lacks, and sets the last if any was set. Rounding that
// to a half gives what rounding the double would.
INFINIOP_INLINE Vec<float> to_odd_float(Wide v) {
    const auto cut = [](Vec<double> x) {
        // Below 2^-126 F32 has fewer bits. Nine of the mantissa fit wherever BF16 has a value, and
        // are two more than it uses.
        using Bits = Vec<uint64_t>;
        const auto tiny = (x < 0x1p-126) & (x > -0x1p-126);
        const Bits lost = tiny ? splat((uint64_t(1) << 43) - 1) : splat((uint64_t(1) << 29) - 1);
        return Vec<double>((Bits(x) | ((Bits(x) & lost) + lost)) & ~lost);
    };
    return to_float({cut(v.low), cut(v.high)});
}

// The lanes as doubles, with pairs added up if there are too many for one vector.
INFINIOP_INLINE Vec<double> fold_to_double(Vec<double> v) { return v; }
INFINIOP_INLINE Vec<double> fold_to_double(Vec<float> v) {
    const Wide wide = to_double(v);
    return wide.low + wide.high;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
