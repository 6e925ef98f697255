// Every format and every kernel of the matrix products against scalar code, on each instruction
// set. It is small enough for scripts/emulate, which is how it reaches AVX-512, its extensions and
// NEON.
#include "allocations.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace {

using Bytes = std::vector<uint8_t>;
using Floats = std::vector<float>;

constexpr auto F32 = INFINI_DTYPE_F32, F16 = INFINI_DTYPE_F16, BF16 = INFINI_DTYPE_BF16;

struct Format {
    enum Family { kFloat, kSimple, kK, kQ6K };
    const char *name;
    infiniDtype_t dtype;
    Family family;
    size_t length, bytes;
    int bits = 0;
    bool has_minimum = false;
};

constexpr Format kFormats[] = {
    {"F32", F32, Format::kFloat, 1, 4},
    {"F16", F16, Format::kFloat, 1, 2},
    {"BF16", BF16, Format::kFloat, 1, 2},
    {"Q4_0", INFINI_DTYPE_Q4_0, Format::kSimple, 32, 18, 4},
    {"Q4_1", INFINI_DTYPE_Q4_1, Format::kSimple, 32, 20, 4, true},
    {"Q5_0", INFINI_DTYPE_Q5_0, Format::kSimple, 32, 22, 5},
    {"Q5_1", INFINI_DTYPE_Q5_1, Format::kSimple, 32, 24, 5, true},
    {"Q8_0", INFINI_DTYPE_Q8_0, Format::kSimple, 32, 34, 8},
    {"Q4_K", INFINI_DTYPE_Q4_K, Format::kK, 256, 144, 4, true},
    {"Q5_K", INFINI_DTYPE_Q5_K, Format::kK, 256, 176, 5, true},
    {"Q6_K", INFINI_DTYPE_Q6_K, Format::kQ6K, 256, 210, 6},
};

int random_below(int limit) {
    static uint64_t state;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

template <class T>
T read(const void *from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}

// These two know only zero and the normal numbers.
float read_half(const uint8_t *from) {
    const uint32_t half = read<uint16_t>(from), rest = half & 0x7fff;
    const uint32_t bits = (half & 0x8000) << 16 | (rest ? (rest << 13) + (112 << 23) : 0);
    return read<float>(&bits);
}

void write_half(uint8_t *to, float value) {
    const uint32_t bits = read<uint32_t>(&value), rest = bits & 0x7fffffff;
    const uint16_t half =
        (bits >> 16 & 0x8000) | (rest ? (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13 : 0);
    memcpy(to, &half, sizeof half);
}

// The two terms of a value, which the integer kernels add up apart.
struct Weight {
    float scaled, offset;
};

Weight decode(const Format &format, const uint8_t *data, size_t index) {
    const uint8_t *block = data + index / format.length * format.bytes;
    const int e = index % format.length, lane = e % 32, group = e / 32;
    switch (format.family) {
    case Format::kFloat: {
        const uint32_t widened = uint32_t(read<uint16_t>(block)) << 16;
        if (format.dtype == BF16) return {read<float>(&widened), 0};
        return {format.dtype == F16 ? read_half(block) : read<float>(block), 0};
    }
    case Format::kSimple: {
        const float d = read_half(block);
        if (format.bits == 8) return {d * int8_t(block[2 + e]), 0};
        const uint8_t *nibbles = block + format.bytes - 16;
        int code = nibbles[e % 16] >> e / 16 * 4 & 15;
        if (format.bits == 5) code |= (read<uint32_t>(nibbles - 4) >> e & 1) << 4;
        return {d * code, format.has_minimum ? read_half(block + 2) : -d * (1 << format.bits) / 2};
    }
    case Format::kK: {
        const uint8_t *s = block + 4 + group, *nibbles = block + format.bytes - 128;
        const int scale = group < 4 ? s[0] & 63 : (s[4] & 15) | s[-4] >> 6 << 4;
        const int minimum = group < 4 ? s[4] & 63 : s[4] >> 4 | s[0] >> 6 << 4;
        int code = nibbles[group / 2 * 32 + lane] >> group % 2 * 4 & 15;
        if (format.bits == 5) code |= (block[16 + lane] >> group & 1) << 4;
        return {read_half(block) * scale * code, -read_half(block + 2) * minimum};
    }
    default: {
        const int half = group / 4, quarter = group % 4;
        const int low = block[64 * half + quarter % 2 * 32 + lane] >> quarter / 2 * 4 & 15;
        const int high = block[128 + 32 * half + lane] >> 2 * quarter & 3;
        return {read_half(block + 208) * int8_t(block[192 + e / 16]) * (low + 16 * high - 32), 0};
    }
    }
}

// `block` starts as zeros.
void encode(const Format &format, uint8_t *block, const float *x) {
    const int top = (1 << format.bits) - 1, middle = 1 << (format.bits - 1);
    const float low = *std::min_element(x, x + 32), high = *std::max_element(x, x + 32);
    const float extreme =
        *std::max_element(x, x + 32, [](float a, float b) { return std::abs(a) < std::abs(b); });
    float d = format.has_minimum ? (high - low) / top : extreme / -middle;
    if (format.bits == 8) d = std::abs(extreme) / 127;
    write_half(block, d);
    if (format.has_minimum) write_half(block + 2, low);
    uint8_t *nibbles = block + format.bytes - 16;
    for (int e = 0; e < 32; ++e) {
        // volatile: the product is rounded before the sum.
        const volatile float v = (format.has_minimum ? x[e] - low : x[e]) * (d ? 1 / d : 0);
        if (format.bits == 8) {
            block[2 + e] = int8_t(std::round(v));
            continue;
        }
        const int code = std::min(top, int(v + (format.has_minimum ? 0.5f : middle + 0.5f)));
        nibbles[e % 16] |= (code & 15) << e / 16 * 4;
        if (format.bits == 5) nibbles[e / 8 - 4] |= code >> 4 << e % 8;
    }
}

// Any codes under tame scales. The first three rows have the codes that overflow sums soonest.
Bytes random_weights(const Format &format, size_t rows, size_t depth) {
    constexpr uint8_t kExtremes[] = {0xff, 0x80, 0x00};
    const size_t row_bytes = depth / format.length * format.bytes;
    Bytes data(rows * row_bytes);
    for (size_t i = 0; i < data.size(); ++i)
        data[i] = i < 3 * row_bytes ? kExtremes[i / row_bytes] : random_below(256);
    const auto tame = [] {
        return (random_below(2) ? 1 : -1) * (512 + random_below(1536)) / 1024.f;
    };
    for (uint8_t *block = data.data(); block < data.data() + data.size(); block += format.bytes) {
        const float value = tame();
        if (format.dtype == F32 || format.dtype == BF16)
            memcpy(block, reinterpret_cast<const char *>(&value + 1) - format.bytes, format.bytes);
        else
            write_half(block + (format.family == Format::kQ6K ? 208 : 0), value);
        if (format.has_minimum) write_half(block + 2, tame());
    }
    return data;
}

using Handles = std::vector<infiniopHandle_t>;

void expect(bool holds, const char *what, infiniopHandle_t handle, const Format &format) {
    if (holds) return;
    const char *isa;
    OK(infiniopGetIsa(handle, &isa));
    fprintf(stderr, "%s is wrong for %s on %s\n", what, format.name, isa);
    _Exit(1);
}

void test_quantizing(const Handles &handles, const Format &format) {
    // Quarters are full of ties, both between codes and for the largest magnitude.
    constexpr size_t kBlocks = 24;
    Floats x(kBlocks * 32);
    for (size_t i = 32; i < x.size(); ++i)
        x[i] = i / 32 % 2 ? (random_below(33) - 16) / 4.f : (random_below(20001) - 10000) / 777.f;
    for (size_t i = 32; i < 64; ++i)
        x[i] = i % 3 ? 0.f : -0.f;
    Bytes expected(kBlocks * format.bytes);
    for (size_t i = 0; i < kBlocks; ++i)
        encode(format, &expected[i * format.bytes], &x[i * 32]);

    for (infiniopHandle_t handle : handles) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateCpyDescriptor(handle, &desc, Described({1, x.size()}, format.dtype),
                                       Described({1, x.size()}, F32)));
        Bytes blocks(expected.size());
        run_once(infiniopCpy, desc, blocks.data(), x.data());
        expect(blocks == expected, "quantizing", handle, format);
    }
}

void test_dequantizing(const Handles &handles, const Format &format, size_t depth) {
    constexpr size_t kRows = 5;
    const Bytes blocks = random_weights(format, kRows, depth);
    Floats expected(kRows * depth);
    for (size_t i = 0; i < expected.size(); ++i) {
        const Weight weight = decode(format, blocks.data(), i);
        expected[i] = weight.scaled + weight.offset;
    }
    for (infiniopHandle_t handle : handles) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateCpyDescriptor(handle, &desc, Described({kRows, depth}, F32),
                                       Described({kRows, depth}, format.dtype)));
        Floats values(expected.size());
        run_once(infiniopCpy, desc, values.data(), blocks.data());
        expect(values == expected, "dequantizing", handle, format);
    }
}

// x lies within 0.4 steps of an 8-bit grid, so what it is rounded to is known, and only the errors
// of F32 sums are left to allow for.
void test_products(const Handles &handles, const Format &format, size_t k,
                   infiniopActivations_t activations, bool packed = false) {
    // A strip and a row, or three packed tiles, against up to two of the widest panels and a row.
    const size_t kM = packed ? 3 * INFINIOP_PACKED_ROWS : 13, kN = 33;
    const auto dtype = infiniDtype_t(format.dtype + (packed ? 1000 : 0));
    const bool rounds = format.family != Format::kFloat && activations == INFINIOP_ACTIVATIONS_Q8;
    const Bytes w = random_weights(format, kM, k);
    std::vector<Weight> weights(kM * k);
    for (size_t i = 0; i < weights.size(); ++i)
        weights[i] = decode(format, w.data(), i);

    Floats x(kN * k), seen(kN * k);
    for (size_t i = 0; i < x.size(); ++i) {
        const size_t row = i / k, group = i % k / 32;
        const bool extreme = row == 1 || row == 2 || i % k % 32 == (row + group) % 32;
        const int limit = row % 2 ? 127 : -127;
        const int code = extreme ? limit : random_below(253) - 126;
        const float step = 1.f / (32 << (row + group) % 3);
        x[i] = (code + (extreme ? 0 : random_below(81) / 100.f - 0.4f)) * step;
        seen[i] = rounds ? code * step : x[i];
    }
    std::vector<double> expected(kN * kM), magnitude(kN * kM);
    for (size_t i = 0; i < expected.size(); ++i) {
        const float *row = &seen[i / kM * k];
        const Weight *weight = &weights[i % kM * k];
        for (size_t j = 0; j < k; ++j) {
            expected[i] += (double(weight[j].scaled) + weight[j].offset) * row[j];
            magnitude[i] +=
                (std::abs(weight[j].scaled) + std::abs(weight[j].offset)) * std::abs(row[j]);
        }
    }

    for (infiniopHandle_t handle : handles) {
        Bytes stored(w.size());
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateCpyDescriptor(handle, &desc, Described({kM, k}, dtype),
                                       Described({kM, k}, format.dtype)));
        run_once(infiniopCpy, desc, stored.data(), w.data());
        for (size_t n : {1, 2, 3, 4, 5, 8, 9, int(kN)}) {
            OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({n, kM}, F32),
                                              Described({kM, k}, dtype), Described({n, k}, F32),
                                              activations));
            const char *path;
            OK(infiniopGetMulMatPath(desc, &path));
            CHECK((strstr(path, "matrix-vector") != nullptr) ==
                  (!packed && n <= (format.length > 1 ? 4 : 8)));
            Floats y(n * kM, NAN);
            run_once(infiniopMulMat, desc, y.data(), stored.data(), x.data());
            for (size_t i = 0; i < y.size(); ++i)
                expect(std::abs(y[i] - expected[i]) <= (k + 8) * 0x1p-24 * magnitude[i], path,
                       handle, format);
        }
    }
}

// Both factors have the format, and w lies either way. BF16 has an instruction for that.
void test_float_factors(const Handles &handles, const Format &format, size_t k, bool by_columns) {
    // Past the widest tile of columns by a vector and a few.
    constexpr size_t kM = 83, kN = 33;
    const Bytes w = random_weights(format, kM, k), x = random_weights(format, kN, k);
    std::vector<double> expected(kN * kM), magnitude(kN * kM);
    Floats weights(kM * k), values(kN * k);
    for (size_t i = 0; i < weights.size(); ++i)
        weights[i] = decode(format, w.data(), by_columns ? i % k * kM + i / k : i).scaled;
    for (size_t i = 0; i < values.size(); ++i)
        values[i] = decode(format, x.data(), i).scaled;
    for (size_t i = 0; i < expected.size(); ++i) {
        for (size_t j = 0; j < k; ++j) {
            const double term = double(weights[i % kM * k + j]) * values[i / kM * k + j];
            expected[i] += term;
            magnitude[i] += std::abs(term);
        }
    }
    std::vector<ptrdiff_t> strides;
    if (by_columns) strides = {1, kM};
    for (infiniopHandle_t handle : handles) {
        for (size_t n : {1, 3, 4, 6, 9, int(kN)}) {
            infiniopOperatorDescriptor_t desc;
            OK(infiniopCreateMulMatDescriptor(
                handle, &desc, Described({n, kM}, F32), Described({kM, k}, format.dtype, strides),
                Described({n, k}, format.dtype), INFINIOP_ACTIVATIONS_F32));
            Floats y(n * kM, NAN);
            run_once(infiniopMulMat, desc, y.data(), w.data(), x.data());
            for (size_t i = 0; i < y.size(); ++i)
                expect(std::abs(y[i] - expected[i]) <= (k + 8) * 0x1p-24 * magnitude[i],
                       by_columns ? "a product by columns" : "a product by rows", handle, format);
        }
    }
}

} // namespace

int main() {
    Handles handles;
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        OK(infiniopCreateHandle(&handles.emplace_back()));
        OK(infiniopSetIsa(handles.back(), isa));
    }

    for (const Format &format : kFormats) {
        // A whole chunk, and as ragged a second one as the format allows.
        const size_t depth = (256 + 91 + format.length - 1) / format.length * format.length;
        test_products(handles, format, depth, INFINIOP_ACTIVATIONS_Q8);
        if (format.family == Format::kFloat) {
            for (bool by_columns : {false, true})
                test_float_factors(handles, format, depth, by_columns);
            continue;
        }
        test_products(handles, format, depth, INFINIOP_ACTIVATIONS_F32);
        if (format.dtype == INFINI_DTYPE_Q4_0 || format.dtype == INFINI_DTYPE_Q8_0)
            test_products(handles, format, depth, INFINIOP_ACTIVATIONS_Q8, true);
        test_dequantizing(handles, format, depth);
        if (format.family == Format::kSimple) test_quantizing(handles, format);
    }
    for (infiniopHandle_t handle : handles)
        OK(infiniopDestroyHandle(handle));
}
