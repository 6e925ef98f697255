#include "cpu/ops/int4_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

using Nibbles = Vec<uint32_t>;

// Where a word holds the column that has this place among its eight.
template <bool kAwq, class Place>
INFINIOP_INLINE Place shift_of(Place place) {
    return 4 * (kAwq ? place / 2 + place % 2 * 4 : place);
}

// A span of a row that has eight columns in each word. The whole spans start at multiples of their
// length.
template <bool kAwq>
INFINIOP_INLINE Nibbles unpack_nibbles(WholeSpan span, const uint32_t *words) {
    constexpr int kStep = kLanes<float>;
    const Nibbles lane = lane_indices<Nibbles>();
    const uint32_t *own = words + (span.at >> 3);
    const Nibbles word = lane < 8 ? splat(own[0]) : splat(own[kStep > 8]);
    const uint32_t first = kStep < 8 ? shift_of<kAwq>(uint32_t(span.at) % 8) : 0;
    return word >> first >> shift_of<kAwq>(lane % 8) & 15;
}
template <bool kAwq>
INFINIOP_INLINE Nibbles unpack_nibbles(ShortSpan span, const uint32_t *words) {
    Nibbles lanes = {};
    for (int64_t i = 0, column = span.at; i < span.count; ++i, ++column)
        lanes[i] = words[column / 8] >> shift_of<kAwq>(column % 8) & 15;
    return lanes;
}

template <class T, bool kAwq>
void expand_row(void *out, Int4Row row, int64_t columns, bool non_temporal) {
    // Non-temporal stores start at a cache line, which the spans can only if the row does.
    generate(static_cast<T *>(out), columns, non_temporal && uintptr_t(out) % 64 == 0,
             [=](auto span) INFINIOP_INLINE_LAMBDA {
                 const Nibbles code = kAwq ? unpack_nibbles<true>(span, row.words)
                                           : (span.of(row.words) >> 4 * row.nibble & 15) - 1;
                 const auto level = Vec<int32_t>(code - unpack_nibbles<kAwq>(span, row.zeros));
                 return __builtin_convertvector(level, Vec<float>) *
                        span.of(static_cast<const T *>(row.scales));
             });
}

ExpandFn int4_expansion(infiniDtype_t dtype, bool gptq) {
    const auto body = [=](auto tag) -> ExpandFn {
        using T = TypeOf<decltype(tag)>;
        return gptq ? expand_row<T, false> : expand_row<T, true>;
    };
    switch (dtype) {
        INFINIOP_NARROW_FLOATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

} // namespace

const Int4Kernels int4_kernels = {int4_expansion};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
