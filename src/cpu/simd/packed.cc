#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/packed/packing.h"
#include "cpu/simd/packed/product.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

#define CHECK_SIZE(Name, bytes, length, ...)                                                       \
    static_assert(__VA_ARGS__::kBlockLength == length && __VA_ARGS__::kBlockBytes == bytes);
INFINIOP_PACKED_FORMATS(CHECK_SIZE)
#undef CHECK_SIZE

// Calls body(Tag<Format>{}).
template <class Body>
auto for_packed(infiniDtype_t dtype, Body body) {
    switch (dtype) {
        INFINIOP_PACKED_FORMATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

GemvKernel product(infiniDtype_t dtype, bool fast) {
    return for_packed(dtype, [=](auto tag) {
        using Format = TypeOf<decltype(tag)>;
#if defined(__AVX2__) || defined(__aarch64__)
        if (has_dot_product(Isa(kVectorBytes / 32)))
            return packed::kKernel<Format, packed::DotProduct>;
#endif
        if (fast) return packed::kKernel<Format, packed::FastArithmetic<Format>>;
        return packed::kKernel<Format, packed::BaseArithmetic<Format>>;
    });
}

Repacking repacking(infiniDtype_t dtype) {
    return for_packed(dtype, [](auto tag) -> Repacking {
        using Format = TypeOf<decltype(tag)>;
        return {packed::Repacker<Format, true>::tile, packed::Repacker<Format, false>::tile};
    });
}

} // namespace

const PackedKernels packed_kernels = {product, repacking};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
