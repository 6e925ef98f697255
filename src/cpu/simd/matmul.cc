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

MatMulKernel matmul(infiniDtype_t dtype, bool round_x) {
    return for_weights(
        dtype,
        [](auto tag) { return kStripKernel<FloatScheme, FloatDecoder<TypeOf<decltype(tag)>>>; },
        [=](auto format) {
            using Format = decltype(format);
            if (!round_x) return kStripKernel<FloatScheme, DequantisingDecoder<Format>>;
            using Scheme =
                IntegerScheme<ArithmeticFor<Format>, kHasOffsets<Format>, Format::kSplit>;
            return kStripKernel<Scheme, CodeDecoder<Format>>;
        });
}

} // namespace

const MatMulKernels matmul_kernels = {matvec, matmul};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
