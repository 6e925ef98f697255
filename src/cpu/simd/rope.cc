// Rotary position embedding (RoPE). A span of the sines and cosines is loaded once, and serves
// every head.
#include "cpu/ops/attention_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/pieces.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class T>
INFINIOP_INLINE T *head_of(StridedPointer rows, int64_t head) {
    return reinterpret_cast<T *>(rows.data + head * rows.step);
}

template <class T, class Table>
void turn_halves(StridedPointer y, StridedPointer x, int64_t heads, const void *sin,
                 const void *cos, int64_t pairs) {
    for_spans<RealOf<T>>(pairs, [&](auto span) INFINIOP_INLINE_LAMBDA {
        const auto s = span.of(static_cast<const Table *>(sin)),
                   c = span.of(static_cast<const Table *>(cos));
        for (int64_t head = 0; head < heads; ++head) {
            const auto u = span.of(head_of<T>(x, head)), v = span.of(head_of<T>(x, head) + pairs);
            span.put(head_of<T>(y, head), mul_add(u, c, -(v * s)));
            span.put(head_of<T>(y, head) + pairs, mul_add(v, c, u * s));
        }
    });
}

template <class V, int... kLane>
INFINIOP_INLINE V swap_neighbours(V v, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(v, v, (kLane ^ 1)...);
}

template <class T, class Table>
void turn_neighbours(StridedPointer y, StridedPointer x, int64_t heads, const void *sin,
                     const void *cos, int64_t pairs) {
    using V = Vec<RealOf<T>>;
    constexpr int kStep = kLanes<RealOf<T>>;
    constexpr auto kAll = std::make_integer_sequence<int, kStep>{};
    for_spans<RealOf<T>>(pairs, [&](auto angles) INFINIOP_INLINE_LAMBDA {
        const V s = angles.of(static_cast<const Table *>(sin)),
                c = angles.of(static_cast<const Table *>(cos));
        const V sines[] = {interleave<0>(-s, s, kAll), interleave<1>(-s, s, kAll)},
                cosines[] = {interleave<0>(c, c, kAll), interleave<1>(c, c, kAll)};
        const int64_t first = 2 * angles.at;
        for_spans<RealOf<T>>(min<int64_t>(2 * kStep, 2 * pairs - first),
                             [&](auto span) INFINIOP_INLINE_LAMBDA {
                                 const V sine = sines[span.at != 0], cosine = cosines[span.at != 0];
                                 for (int64_t head = 0; head < heads; ++head) {
                                     const V v = span.of(head_of<T>(x, head) + first);
                                     span.put(head_of<T>(y, head) + first,
                                              mul_add(v, cosine, swap_neighbours(v, kAll) * sine));
                                 }
                             });
    });
}

RopeFn rope(infiniDtype_t dtype, infiniDtype_t tables, bool adjacent) {
    return for_float(dtype, [=](auto tag) -> RopeFn {
        using T = TypeOf<decltype(tag)>;
        if (tables == dtype) return adjacent ? turn_neighbours<T, T> : turn_halves<T, T>;
        return adjacent ? turn_neighbours<T, RealOf<T>> : turn_halves<T, RealOf<T>>;
    });
}

} // namespace

const RopeKernels rope_kernels = {rope};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
