// Quantizing follows the `gguf` package step for step, so that the bytes are the same.
#include "cpu/simd/matmul/formats.h"

#include "cpu/simd/matmul/rounding.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// Keeps the compiler from fusing a product into the sum that follows, which would round
// differently.
INFINIOP_INLINE Floats rounded(Floats product) {
    spill(product);
    return product;
}

// Returns whether F16 holds the value.
INFINIOP_INLINE bool store_half(std::byte *out, float value) {
    const uint16_t bits = narrow<F16>(splat(value))[0];
    __builtin_memcpy(out, &bits, sizeof bits);
    return (bits & F16::kInfinityBits) != F16::kInfinityBits;
}

// Between a value and its negative, the earlier one wins, whatever the width of the vectors.
float first_of_magnitude(const float *x, float magnitude) {
    for (int i = 0; i < kGroup; ++i)
        if (__builtin_fabsf(x[i]) == magnitude) return x[i];
    return magnitude; // the caller has overwritten it
}

template <class Format>
INFINIOP_INLINE bool quantize_block(std::byte *out, const float *x) {
    constexpr int kBits = Format::kCodeBits, kMiddle = 1 << (kBits - 1);
    const float largest = largest_magnitude(x);
    if (largest != largest) return false;
    Floats highs = load(x), negated_lows = -highs;
    for (int i = kLanes<float>; i < kGroup; i += kLanes<float>) {
        highs = max(highs, load(x + i));
        negated_lows = max(negated_lows, -load(x + i));
    }
    const float high = reduce_max(highs), low = -reduce_max(negated_lows);

    float scale = largest / 127;
    if constexpr (Format::kHasMinimum) {
        scale = __builtin_fabsf(high - low) / (2 * kMiddle - 1); // never -0
        if (!store_half(out + 2, low == 0 ? first_of_magnitude(x, 0) : low)) return false;
    } else if constexpr (kBits < 8) {
        // The value of the largest magnitude gets code 0.
        const float extreme = high > -low ? high : low;
        scale = (high == -low ? first_of_magnitude(x, largest) : extreme) / -kMiddle;
    }
    if (!store_half(out, scale)) return false;
    out += Format::kHeaderBytes;
    const float inverse = scale == 0 ? 0 : 1 / scale;
    // Such a scale is 0 in F16, so any codes will do. These are what `gguf` gives on x86-64.
    if (__builtin_fabsf(inverse) == kInfinity<float>) {
        __builtin_memset(out, 0, Format::kBlockBytes - Format::kHeaderBytes);
        return true;
    }

    uint8_t codes[kGroup];
    INFINIOP_UNROLL
    for (int i = 0; i < kGroup; i += kLanes<float>) {
        const Floats v = rounded((Format::kHasMinimum ? load(x + i) - low : load(x + i)) * inverse);
        constexpr float kRounding = Format::kHasMinimum ? 0.5f : kMiddle + 0.5f;
        const Floats code = kBits == 8 ? round(v) : min(v + kRounding, splat(2.0f * kMiddle - 1));
        store_bytes(codes + i, __builtin_convertvector(code, Vec<int32_t>));
    }

    if constexpr (kBits == 8) {
        __builtin_memcpy(out, codes, kGroup);
        return true;
    }
    for (int byte = 0; kBits == 5 && byte < 4; ++byte) {
        // The product moves bit 0 of byte i to bit 56 + i.
        const uint64_t bits = load_as<uint64_t>(codes + 8 * byte) >> 4 & 0x0101010101010101;
        *out++ = std::byte(bits * 0x0102040810204080 >> 56);
    }
    using Half = Vec<uint8_t, kGroup / 2>;
    const Half packed = (load_as<Half>(codes) & 15) | load_as<Half>(codes + sizeof(Half)) << 4;
    __builtin_memcpy(out, &packed, sizeof packed);
    return true;
}

template <class Format>
int64_t quantize(std::byte *out, const float *x, int64_t count) {
    int64_t done = 0;
    while (done < count &&
           quantize_block<Format>(out + done / kGroup * Format::kBlockBytes, x + done))
        done += kGroup;
    return done;
}

QuantizeFn quantize_for(infiniDtype_t dtype) {
    const auto body = [](auto tag) -> QuantizeFn { return quantize<TypeOf<decltype(tag)>>; };
    switch (dtype) {
        INFINIOP_WRITABLE_FORMATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

DequantizeFn dequantize_for(infiniDtype_t dtype) {
    return for_format(dtype,
                      [](auto tag) -> DequantizeFn { return dequantize<TypeOf<decltype(tag)>>; });
}

} // namespace

const FormatKernels format_kernels = {quantize_for, dequantize_for};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
