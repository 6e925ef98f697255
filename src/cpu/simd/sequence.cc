#include "cpu/ops/sequence_kernels.h"
#include "cpu/simd/base/math.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

void ramp(infiniDtype_t dtype, void *out, double start, double step, int64_t first, int64_t count,
          bool non_temporal) {
    const Doubles lanes = lane_indices<Doubles>() + double(first);
    const auto values = [=](Doubles indices) {
        return mul_add(indices, splat(step), splat(start));
    };
    if (dtype == INFINI_DTYPE_F64)
        return generate(static_cast<double *>(out), count, non_temporal,
                        [=](auto span)
                            INFINIOP_INLINE_LAMBDA { return values(lanes + double(span.at)); });
    generate(static_cast<float *>(out), count, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
        const Doubles low = lanes + double(span.at);
        return to_float({values(low), values(low + kLanes<double>)});
    });
}

// Unlike mul_add, this rounds once even where that takes a call to libm.
template <class V>
INFINIOP_INLINE V fused(V index, double step, double start) {
#ifdef __FMA__
    return mul_add(index, constant<V>(step), constant<V>(start));
#else
    if constexpr (sizeof(LaneOf<V>) == 4)
        return each_lane(index,
                         [=](float i) { return __builtin_fmaf(i, float(step), float(start)); });
    else
        return each_lane(index, [=](double i) { return __builtin_fma(i, step, start); });
#endif
}

void fused_ramp(infiniDtype_t dtype, void *out, double start, double step, int64_t first,
                int direction, int64_t count, bool non_temporal) {
    const auto indices = [=](auto real, int64_t at) {
        using Real = decltype(real);
        return lane_indices<Vec<Real>>() * Real(direction) + Real(first + at * direction);
    };
    const auto doubles = [=](int64_t at) { return indices(0.0, at); };
    const auto floats = [=](int64_t at) { return indices(0.0f, at); };
    const auto fill = [=](auto *to, int64_t begin, int64_t end, auto index) {
        generate(to + begin, end - begin, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
            return fused(index(begin + span.at), step, start);
        });
    };
    if (dtype == INFINI_DTYPE_F64) return fill(static_cast<double *>(out), 0, count, doubles);

    constexpr int64_t kStep = kLanes<float>, kUnroll = 4;
    float *const to = static_cast<float *>(out);
    // F32 counts exactly only so far. Past that, a sum of two rounded parts is not the index.
    if (first + count > 1 << 24)
        return fill(to, 0, count,
                    [=](int64_t at) { return to_float({doubles(at), doubles(at + kStep / 2)}); });
    int64_t at = 0;
    if (!non_temporal && count >= 4 * kUnroll * kStep) {
        // In cache, converting each index or splitting a cache line costs more than the store.
        at = -uintptr_t(to) % kVectorBytes / sizeof(float);
        fill(to, 0, at, floats);
        const float stride = kStep * direction;
        for (Floats index = floats(at); at + kUnroll * kStep <= count; index += kUnroll * stride) {
            INFINIOP_UNROLL_BY(4)
            for (int i = 0; i < kUnroll; ++i, at += kStep)
                store(to + at, fused(index + i * stride, step, start));
        }
    }
    fill(to, at, count, floats);
}

template <bool kCosine>
void wave_of(infiniDtype_t dtype, void *out, double time, const double *rates, int64_t count,
             bool non_temporal) {
    if (dtype == INFINI_DTYPE_F64)
        return generate<Cost::kCostly>(
            static_cast<double *>(out), count, non_temporal, [=](auto span) {
                return kCosine ? cos(span.of(rates) * time) : sin(span.of(rates) * time);
            });
    generate<Cost::kCostly>(static_cast<float *>(out), count, non_temporal,
                            [=](auto span) INFINIOP_INLINE_LAMBDA {
                                const Wide rate = span.wide(rates);
                                return wave<kCosine>({rate.low * time, rate.high * time});
                            });
}

void either_wave(infiniDtype_t dtype, void *out, bool cosine, double time, const double *rates,
                 int64_t count, bool non_temporal) {
    const auto kernel = cosine ? wave_of<true> : wave_of<false>;
    kernel(dtype, out, time, rates, count, non_temporal);
}

} // namespace

const SequenceKernels sequence_kernels = {ramp, fused_ramp, either_wave};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
