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

const SequenceKernels sequence_kernels = {ramp, either_wave};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
