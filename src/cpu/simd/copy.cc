#include "cpu/row_kernels.h"
#include "cpu/simd/dispatch.h"
#include "cpu/simd/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class T>
void move(Strand to, Strand from, int64_t count, bool stream) {
    constexpr int64_t kBytes = sizeof(T);
    if (to.step == kBytes && from.step == kBytes) {
        const auto *bytes = reinterpret_cast<const uint8_t *>(from.data);
        if (!stream || to.data == from.data)
            return void(__builtin_memmove(to.data, bytes, count * kBytes));
        return generate(reinterpret_cast<uint8_t *>(to.data), count * kBytes, true,
                        [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(bytes); });
    }
    if constexpr (kBytes <= 8) {
        if (to.step == kBytes && from.step == 0) {
            const Vec<T> value = splat(load_as<T>(from.data));
            return generate(reinterpret_cast<T *>(to.data), count, stream,
                            [=](auto) { return value; });
        }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
        const T value = load_as<T>(from.data + i * from.step);
        __builtin_memcpy(to.data + i * to.step, &value, kBytes);
    }
}

MoveFn move_for(int bytes) {
    return for_size(bytes, [](auto tag) -> MoveFn { return move<TypeOf<decltype(tag)>>; });
}

template <class To, class From>
INFINIOP_INLINE To cast(From value) {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        constexpr int kValueBits = 8 * sizeof(To) - std::is_signed_v<To>;
        constexpr To kMost = To(~uint64_t(0) >> (64 - kValueBits)),
                     kLeast = std::is_signed_v<To> ? ~kMost : 0;
        constexpr From kPastMost = From(uint64_t(1) << (kValueBits - 1)) * 2;
        if (value != value) return 0;
        return value >= kPastMost ? kMost : value <= From(kLeast) ? kLeast : To(value);
    } else {
        return To(value);
    }
}

template <class T>
constexpr bool kIsNarrowFloat = kIsHalf<T> || std::is_same_v<T, float>;
template <class T>
constexpr bool kIsWidest = std::is_floating_point_v<T> || std::is_same_v<T, int64_t>;

template <class To, class From>
void convert(void *to, const void *from, int64_t count, bool stream) {
    To *out = static_cast<To *>(to);
    const From *in = static_cast<const From *>(from);
    if constexpr (kIsNarrowFloat<To> && kIsNarrowFloat<From>) {
        generate(out, count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(in); });
    } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, double>) {
        generate(out, count, stream,
                 [=](auto span) INFINIOP_INLINE_LAMBDA { return to_float(span.wide(in)); });
    } else {
        // Through bytes, since a conversion in place reads and writes one address as two types.
        for (int64_t i = 0; i < count; ++i) {
            const To value = cast<To>(load_as<From>(in + i));
            __builtin_memcpy(out + i, &value, sizeof value);
        }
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

const CopyKernels copy_kernels = {move_for, convert_for, narrow_to_odd};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
