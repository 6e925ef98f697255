#include "cpu/ops/copy_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/pieces.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class T>
void move(StridedPointer to, StridedPointer from, int64_t count, bool non_temporal) {
    constexpr int64_t kBytes = sizeof(T);
    if (to.step == kBytes && from.step == kBytes) {
        const auto *bytes = reinterpret_cast<const uint8_t *>(from.data);
        if (!non_temporal || to.data == from.data) {
            __builtin_memmove(to.data, bytes, count * kBytes);
            return;
        }
        return generate(reinterpret_cast<uint8_t *>(to.data), count * kBytes, true,
                        [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(bytes); });
    }
    if constexpr (kBytes <= 8) {
        if (to.step == kBytes && from.step == 0) {
            const Vec<T> value = splat(load_as<T>(from.data));
            return generate(reinterpret_cast<T *>(to.data), count, non_temporal,
                            [=](auto) { return value; });
        }
    }
    INFINIOP_UNROLL_BY(8)
    for (int64_t i = 0; i < count; ++i) {
        const T value = load_as<T>(from.data + i * from.step);
        __builtin_memcpy(to.data + i * to.step, &value, kBytes);
    }
}

MoveFn move_for(int bytes) {
    return for_size(bytes, [](auto tag) -> MoveFn { return move<TypeOf<decltype(tag)>>; });
}

// A square with sides of 16 bytes, the width within which every instruction set shuffles cheaply.
template <class T>
INFINIOP_INLINE void transpose_square(StridedPointer to, StridedPointer from) {
    constexpr int kSide = 16 / sizeof(T);
    constexpr auto kAll = std::make_integer_sequence<int, kSide>();
    Vec<T, kSide> lines[kSide], mixed[kSide];
    INFINIOP_UNROLL
    for (int i = 0; i < kSide; ++i)
        lines[i] = load_as<Vec<T, kSide>>(from.data + i * from.step);
    // Each round rotates the bits of an element's (line, lane) by one.
    INFINIOP_UNROLL
    for (int round = 1; round < kSide; round *= 2) {
        INFINIOP_UNROLL
        for (int i = 0; i < kSide / 2; ++i) {
            mixed[2 * i] = interleave<0>(lines[i], lines[i + kSide / 2], kAll);
            mixed[2 * i + 1] = interleave<1>(lines[i], lines[i + kSide / 2], kAll);
        }
        INFINIOP_UNROLL
        for (int i = 0; i < kSide; ++i)
            lines[i] = mixed[i];
    }
    INFINIOP_UNROLL
    for (int i = 0; i < kSide; ++i)
        __builtin_memcpy(to.data + i * to.step, &lines[i], sizeof lines[i]);
}

// Rows that lie a power of two apart compete for one set of the cache. So a tile goes by way of a
// dense buffer, and each line of either side is finished before many others are touched.
template <class T>
void transpose(StridedPointer to, StridedPointer from, int64_t rows, int64_t columns) {
    constexpr int64_t kBytes = sizeof(T), kSide = 16 / kBytes, kTile = 64, kPitch = kTile * kBytes;
    constexpr int64_t kAhead = 16; // lines of the source: about one latency of memory
    if (rows > kTile || columns > kTile) {
        for (int64_t r = 0; r < rows; r += kTile)
            for (int64_t c = 0; c < columns; c += kTile)
                transpose<T>({to.data + r * to.step + c * kBytes, to.step},
                             {from.data + c * from.step + r * kBytes, from.step},
                             min(kTile, rows - r), min(kTile, columns - c));
        return;
    }
    alignas(64) std::byte tile[kTile * kPitch];
    const int64_t whole_rows = rows / kSide * kSide, whole_columns = columns / kSide * kSide;
    for (int64_t c = 0; c < whole_columns; c += kSide) {
        for (int64_t line = c; line < c + kSide; ++line)
            for (int64_t byte = 0; byte < kPitch; byte += 64)
                prefetch(from.data, (line + kAhead) * from.step + byte);
        for (int64_t r = 0; r < whole_rows; r += kSide)
            transpose_square<T>({tile + r * kPitch + c * kBytes, kPitch},
                                {from.data + c * from.step + r * kBytes, from.step});
    }
    for (int64_t r = 0; r < rows; ++r) {
        std::byte *out = to.data + r * to.step;
        const int64_t done = r < whole_rows ? whole_columns : 0;
        for (int64_t byte = 0; byte < kPitch; byte += 64)
            prefetch(out, kAhead / 2 * to.step + byte);
        if (done == kTile) {
            for (int64_t byte = 0; byte < kPitch; byte += kVectorBytes)
                store(reinterpret_cast<T *>(out + byte), load_as<Vec<T>>(tile + r * kPitch + byte));
            continue;
        }
        __builtin_memcpy(out, tile + r * kPitch, done * kBytes);
        move<T>({out + done * kBytes, kBytes},
                {from.data + done * from.step + r * kBytes, from.step}, columns - done, false);
    }
}

TransposeFn transpose_for(int bytes) {
    return for_size(bytes, [](auto tag) -> TransposeFn {
        using T = TypeOf<decltype(tag)>;
        if constexpr (sizeof(T) <= 8) return transpose<T>;
        return nullptr;
    });
}

template <class To, class From>
INFINIOP_INLINE To cast(From value) {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        constexpr int kValueBits = 8 * sizeof(To) - std::is_signed_v<To>;
        constexpr To kMost = To(~uint64_t(0) >> (64 - kValueBits)),
                     kLeast = std::is_signed_v<To> ? ~kMost : 0;
        constexpr From kPastMost = From(uint64_t(1) << (kValueBits - 1)) * 2;
        if (value != value) return 0;
        if (value >= kPastMost) return kMost;
        return value <= From(kLeast) ? kLeast : To(value);
    } else {
        return To(value);
    }
}

template <class T>
constexpr bool kIsNarrowFloat = kIsHalf<T> || std::is_same_v<T, float>;
template <class T>
constexpr bool kIsWidest = std::is_floating_point_v<T> || std::is_same_v<T, int64_t>;

template <class To, class From>
void convert(void *to, const void *from, int64_t count, bool non_temporal) {
    To *out = static_cast<To *>(to);
    const From *in = static_cast<const From *>(from);
    if constexpr (kIsNarrowFloat<To> && kIsNarrowFloat<From>) {
        generate(out, count, non_temporal,
                 [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(in); });
    } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, double>) {
        generate(out, count, non_temporal,
                 [=](auto span) INFINIOP_INLINE_LAMBDA { return to_float(span.wide(in)); });
    } else {
        // Through bytes, since a conversion in place reads and writes one address as two types.
        for (int64_t i = 0; i < count; ++i) {
            const To value = cast<To>(load_as<From>(in + i));
            __builtin_memcpy(out + i, &value, sizeof value);
        }
    }
}

// The top 24 bits, the last of them set if any below was, so that a further rounding sees no tie
// that was not there.
template <class From>
INFINIOP_INLINE float integer_to_odd_float(From value) {
    const bool negative = std::is_signed_v<From> && int64_t(value) < 0;
    const uint64_t size = negative ? -uint64_t(value) : uint64_t(value);
    const uint64_t lost = ~uint64_t(0) >> __builtin_clzll(size | 1) >> 24;
    const float odd = float((size | ((size & lost) + lost)) & ~lost);
    return negative ? -odd : odd;
}

// By way of the nearest F32, an integer past 2^24 would be rounded twice.
template <class From>
void convert_wide_integers(void *to, const void *from, int64_t count, bool non_temporal) {
    constexpr int64_t kBlock = 256;
    float odd[kBlock];
    for (int64_t done = 0; done < count; done += kBlock) {
        const int64_t length = min(kBlock, count - done);
        for (int64_t i = 0; i < length; ++i)
            odd[i] = integer_to_odd_float(static_cast<const From *>(from)[done + i]);
        convert<BF16, float>(static_cast<BF16 *>(to) + done, odd, length, non_temporal);
    }
}

ConvertFn convert_for(infiniDtype_t to, infiniDtype_t from) {
    return for_number(to, [=](auto to_tag) {
        return for_number(from, [](auto from_tag) -> ConvertFn {
            using To = TypeOf<decltype(to_tag)>;
            using From = TypeOf<decltype(from_tag)>;
            constexpr bool kDirect = kIsHalf<To> || kIsHalf<From>
                                         ? kIsNarrowFloat<To> && kIsNarrowFloat<From>
                                         : kIsWidest<To> || kIsWidest<From>;
            if constexpr (kDirect && !std::is_same_v<To, From>) return convert<To, From>;
            if constexpr (std::is_same_v<To, BF16> && std::is_integral_v<From> && sizeof(From) > 2)
                return convert_wide_integers<From>;
            return nullptr;
        });
    });
}

void narrow_to_odd(void *to, const void *from, int64_t count, bool) {
    const double *in = static_cast<const double *>(from);
    generate(static_cast<float *>(to), count, false,
             [=](auto span) INFINIOP_INLINE_LAMBDA { return to_odd_float(span.wide(in)); });
}

} // namespace

const CopyKernels copy_kernels = {move_for, transpose_for, convert_for, narrow_to_odd};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
