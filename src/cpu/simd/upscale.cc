#include "cpu/ops/upscale_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/rows.h"

#include <utility>

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

void pick(int bytes, void *to, const void *from, const int32_t *indices, int64_t count) {
    for_size(bytes, [=](auto tag) {
        using T = TypeOf<decltype(tag)>;
        T *__restrict out = static_cast<T *>(to);
        INFINIOP_UNROLL_BY(8)
        for (int64_t i = 0; i < count; ++i)
            out[i] = load_as<T>(static_cast<const T *>(from) + indices[i]);
    });
}

void twice(int bytes, void *to, const void *from, int64_t count) {
    for_size(bytes, [=](auto tag) {
        using T = TypeOf<decltype(tag)>;
        T *__restrict out = static_cast<T *>(to);
        for (int64_t i = 0; i < count; ++i) { // compilers make this a pair of shuffles
            const T value = load_as<T>(static_cast<const T *>(from) + i);
            out[2 * i] = value;
            out[2 * i + 1] = value;
        }
    });
}

// A neighbour that has no share is left out, so that an infinity there does not become a NaN here.
template <class V>
INFINIOP_INLINE V mix(V first, V second, V fraction) {
    return fraction == 0 ? first : mul_add(second, fraction, first * (1 - fraction));
}

template <class Real, size_t... kLane>
INFINIOP_INLINE Vec<Real> gather(const Real *from, const int32_t *indices,
                                 std::index_sequence<kLane...>) {
    return Vec<Real>{from[indices[kLane]]...};
}

void stretch(infiniDtype_t real, void *to, const void *from, Taps taps, int64_t count) {
    for_real(real, [=](auto tag) {
        using Real = TypeOf<decltype(tag)>;
        constexpr auto kAll = std::make_index_sequence<kLanes<Real>>();
        const Real *in = static_cast<const Real *>(from),
                   *fractions = static_cast<const Real *>(taps.fractions);
        generate(static_cast<Real *>(to), count, false, [=](auto span) INFINIOP_INLINE_LAMBDA {
            int32_t padded[kLanes<Real>] = {};
            const int32_t *indices = taps.indices + span.at;
            if constexpr (std::is_same_v<decltype(span), ShortSpan>) {
                __builtin_memcpy(padded, indices, span.count * 4);
                indices = padded;
            }
            return mix(gather(in, indices, kAll), gather(in + 1, indices, kAll),
                       span.of(fractions));
        });
    });
}

void blend(infiniDtype_t dtype, void *to, const void *upper, const void *lower, double fraction,
           int64_t count, bool non_temporal) {
    for_float(dtype, [=](auto tag) {
        using T = TypeOf<decltype(tag)>;
        using Real = RealOf<T>;
        const Real *first = static_cast<const Real *>(upper),
                   *second = static_cast<const Real *>(lower);
        generate(static_cast<T *>(to), count, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
            return mix(span.of(first), span.of(second), splat(Real(fraction)));
        });
    });
}

} // namespace

const UpscaleKernels upscale_kernels = {pick, twice, stretch, blend};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
