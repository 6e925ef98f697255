#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/float_scheme.h"
#include "cpu/simd/matmul/integer_scheme.h"
#include "cpu/simd/matmul/packed.h"
#include "cpu/simd/matmul/rounded_matvec.h"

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

MatVecKernel matvec(Factors factors) {
    if (factors.w >= INFINI_DTYPE_Q4_0_PACKED) return packed_kernel(factors.w);
    return for_weights(
        factors.w,
        [=](auto tag) {
            using T = TypeOf<decltype(tag)>;
            return MatVecKernel{
                0, nullptr, factors.order == Order::kColumns ? columns_matvec<T> : float_matvec<T>};
        },
        [=](auto format) {
            using Format = decltype(format);
            if (!factors.round_x) return MatVecKernel{0, nullptr, exact_matvec<Format>};
            return MatVecKernel{sizeof(BiasedChunk), round_row<Format::kBias, Format::kSplit>,
                                rounded_matvec<Format>};
        });
}

template <class Arithmetic, class Format>
constexpr MatMulKernel kIntegerKernel =
    kStripKernel<IntegerScheme<Arithmetic, Affine<Format>::kHasOffsets, Format::kSplit>,
                 CodeDecoder<Format>>;

MatMulKernel matmul(Factors factors) {
#ifdef __AVX512F__
    if (factors.w == INFINI_DTYPE_BF16 && factors.x == INFINI_DTYPE_BF16 &&
        factors.order == Order::kRows && __builtin_cpu_supports("avx512bf16"))
        return kStripKernel<FloatScheme<StripByRows, Bf16Pairs>, PairsDecoder>;
#endif
    return for_weights(
        factors.w,
        [=](auto tag) {
            using T = TypeOf<decltype(tag)>;
            return factors.order == Order::kColumns
                       ? kStripKernel<FloatScheme<StripByColumns>, ColumnsDecoder<T>>
                       : kStripKernel<FloatScheme<StripByRows>, RowsDecoder<T>>;
        },
        [=](auto format) {
            using Format = decltype(format);
            if (!factors.round_x)
                return kStripKernel<FloatScheme<StripByRows>, DequantisingDecoder<Format>>;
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
