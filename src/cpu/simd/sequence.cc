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
    const auto exact = [=](int64_t at) {
        return lane_indices<Doubles>() * double(direction) + double(first + at * direction);
    };
    if (dtype == INFINI_DTYPE_F64)
        return generate(static_cast<double *>(out), count, stream,
                        [=](auto span)
                            INFINIOP_INLINE_LAMBDA { return fused(exact(span.at), step, start); });
    if (first + count >= INT32_MAX - kLanes<float>)
        return generate(
            static_cast<float *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
                return fused(to_float({exact(span.at), exact(span.at + kLanes<double>)}), step,
                             start);
            });
    const auto lanes = lane_indices<Vec<int32_t>>() * direction + int32_t(first);
    generate(static_cast<float *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
        return fused(__builtin_convertvector(lanes + int32_t(span.at) * direction, Floats), step,
                     start);
    });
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
