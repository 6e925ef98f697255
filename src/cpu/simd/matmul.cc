#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/float_gemv.h"
#include "cpu/simd/matmul/float_scheme.h"
#include "cpu/simd/matmul/integer_scheme.h"
#include "cpu/simd/matmul/rounded_gemv.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class T>
constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

// Calls body(Tag<T>{}), where T is a float type or a block format.
template <class Body>
auto for_weights(infiniDtype_t dtype, Body body) {
    switch (dtype) {
        INFINIOP_NARROW_FLOATS(INFINIOP_DISPATCH)
        INFINIOP_FORMATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

GemvKernel gemv(Factors factors) {
    return for_weights(factors.w, [=](auto tag) -> GemvKernel {
        using W = TypeOf<decltype(tag)>;
        if constexpr (kIsFloat<W>) {
            if (factors.layout == Layout::kColumns) return {0, nullptr, any_count<columns_gemv<W>>};
            return {0, nullptr, float_gemv<W>};
        } else {
            if (!factors.round_x) return {0, nullptr, exact_gemv<W>};
            return rounded_kernel<W>(has_dot_product(Isa(kVectorBytes / 32)));
        }
    });
}

template <class Arithmetic, class Format>
constexpr GemmKernel kIntegerKernel =
    kGemmKernel<IntegerScheme<Arithmetic, Affine<Format>::kHasOffsets, Format::kSplit>,
                CodeDecoder<Format>>;

GemmKernel gemm(Factors factors) {
#ifdef __AVX512F__
    if (factors.w == INFINI_DTYPE_BF16 && factors.x == INFINI_DTYPE_BF16 &&
        factors.layout == Layout::kRows && __builtin_cpu_supports("avx512bf16"))
        return kGemmKernel<FloatScheme<StripByRows, Bf16Pairs>, PairsDecoder>;
#endif
    return for_weights(factors.w, [=](auto tag) -> GemmKernel {
        using W = TypeOf<decltype(tag)>;
        if constexpr (kIsFloat<W>) {
            if (factors.layout == Layout::kColumns)
                return kGemmKernel<FloatScheme<StripByColumns>, ColumnsDecoder<W>>;
            return kGemmKernel<FloatScheme<StripByRows>, RowsDecoder<W>>;
        } else {
            if (!factors.round_x)
                return kGemmKernel<FloatScheme<StripByRows>, DequantizingDecoder<W>>;
#ifdef __AVX512F__
            using Code = typename ArithmeticFor<W>::Code;
            if (__builtin_cpu_supports("avx512vnni"))
                return kIntegerKernel<VnniArithmetic<Code>, W>;
#endif
            return kIntegerKernel<ArithmeticFor<W>, W>;
        }
    });
}

} // namespace

const MatMulKernels matmul_kernels = {gemv, gemm};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
