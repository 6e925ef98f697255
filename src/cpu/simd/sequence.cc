#include "cpu/row_kernels.h"
#include "cpu/simd/math.h"
#include "cpu/simd/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

void ramp(infiniDtype_t dtype, void *out, double start, double step, int64_t first, int64_t count,
          bool stream) {
    const Doubles lanes = lane_indices<Doubles>() + double(first);
    const auto values = [=](Doubles indices) {
        return mul_add(indices, splat(step), splat(start));
    };
    if (dtype == INFINI_DTYPE_F64)
        return generate(static_cast<double *>(out), count, stream,
                        [=](auto span)
                            INFINIOP_INLINE_LAMBDA { return values(lanes + double(span.at)); });
    generate(static_cast<float *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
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
                int direction, int64_t count, bool stream) {
    const Doubles wide_lanes = lane_indices<Doubles>() * double(direction);
    const Floats lanes = lane_indices<Floats>() * float(direction);
    const auto wide = [=](int64_t at) { return wide_lanes + double(first + at * direction); };
    const auto fill = [=](auto *to, auto indices) {
        generate(to, count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
            return fused(indices(span.at), step, start);
        });
    };
    if (dtype == INFINI_DTYPE_F64) return fill(static_cast<double *>(out), wide);
    // F32 counts exactly only so far. Past that, a sum of two rounded parts is not the index.
    if (first + count <= 1 << 24)
        return fill(static_cast<float *>(out),
                    [=](int64_t at) { return lanes + float(first + at * direction); });
    fill(static_cast<float *>(out),
         [=](int64_t at) { return to_float({wide(at), wide(at + kLanes<double>)}); });
}

template <bool kCosine>
void wave_of(infiniDtype_t dtype, void *out, double time, const double *rates, int64_t count,
             bool stream) {
    if (dtype == INFINI_DTYPE_F64)
        return generate(static_cast<double *>(out), count, stream, [=](auto span) {
            return kCosine ? cos(span.of(rates) * time) : sin(span.of(rates) * time);
        });
    generate(static_cast<float *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
        const Wide rate = span.wide(rates);
        return wave<kCosine>({rate.low * time, rate.high * time});
    });
}

void either_wave(infiniDtype_t dtype, void *out, bool cosine, double time, const double *rates,
                 int64_t count, bool stream) {
    (cosine ? wave_of<true> : wave_of<false>)(dtype, out, time, rates, count, stream);
}

} // namespace

const SequenceKernels sequence_kernels = {ramp, fused_ramp, either_wave};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
