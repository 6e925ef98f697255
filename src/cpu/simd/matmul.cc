#include "cpu/simd/dispatch.h"
#include "cpu/simd/matmul/float_scheme.h"
#include "cpu/simd/matmul/integer_scheme.h"
#include "cpu/simd/matmul/matvec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// Calls for_floats(Tag<T>{}) or for_blocks(Format{}).
template <class Floating, class Quantised>
auto for_weights(infiniDtype_t dtype, Floating for_floats, Quantised for_blocks) {
    switch (dtype) {
    case INFINI_DTYPE_F16: return for_floats(Tag<F16>{});
    case INFINI_DTYPE_BF16: return for_floats(Tag<BF16>{});
    case INFINI_DTYPE_F32: return for_floats(Tag<float>{});
    default: return for_format(dtype, for_blocks);
    }
}

MatVecKernel matvec(infiniDtype_t dtype, bool round_x) {
    return for_weights(
        dtype,
        [](auto tag) { return MatVecKernel{0, nullptr, float_matvec<TypeOf<decltype(tag)>>}; },
        [=](auto format) {
            using Format = decltype(format);
            if (!round_x) return MatVecKernel{0, nullptr, exact_matvec<Format>};
            return MatVecKernel{sizeof(RoundedChunk), round_row, rounded_matvec<Format>};
        });
}

template <class Arithmetic, class Format>
constexpr MatMulKernel kIntegerKernel =
    kStripKernel<IntegerScheme<Arithmetic, kHasOffsets<Format>, Format::kSplit>,
                 CodeDecoder<Format>>;

MatMulKernel matmul(infiniDtype_t dtype, bool round_x) {
    return for_weights(
        dtype,
        [](auto tag) { return kStripKernel<FloatScheme, FloatDecoder<TypeOf<decltype(tag)>>>; },
        [=](auto format) {
            using Format = decltype(format);
            if (!round_x) return kStripKernel<FloatScheme, DequantisingDecoder<Format>>;
#ifdef __AVX512F__
            using Code = typename ArithmeticFor<Format>::Code;
            if (__builtin_cpu_supports("avx512vnni"))
                return kIntegerKernel<VnniArithmetic<Code>, Format>;
#endif
            return kIntegerKernel<ArithmeticFor<Format>, Format>;
        });
}

} // namespace

const MatMulKernels matmul_kernels = {matvec, matmul};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
