// Every family of kernels against scalar references, on each instruction set, without allocating.
// Under scripts/emulate, this is what runs the AVX-512 and NEON code.
#include "allocations.h"
#include "check.h"

#include <infiniop.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

namespace {

constexpr auto F16 = INFINI_DTYPE_F16, BF16 = INFINI_DTYPE_BF16, F32 = INFINI_DTYPE_F32,
               F64 = INFINI_DTYPE_F64, I8 = INFINI_DTYPE_I8, I16 = INFINI_DTYPE_I16,
               I32 = INFINI_DTYPE_I32, I64 = INFINI_DTYPE_I64;

infiniopHandle_t handle;

template <class T>
T load(const void *from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}

double from_f16(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                       : std::ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

// A dense tensor with guard bytes behind it.
struct Array {
    static constexpr size_t kGuard = 64;
    static constexpr uint8_t kDirt = 0x7b;

    Array(infiniDtype_t type, std::vector<size_t> shape) : dtype(type) {
        for (size_t length : shape)
            count *= length;
        size = dtype == I8                    ? 1
               : dtype == F32 || dtype == I32 ? 4
               : dtype == F64 || dtype == I64 ? 8
                                              : 2;
        bytes.assign(count * size + kGuard, kDirt);
        OK(infiniopCreateTensorDescriptor(&desc, shape.size(), shape.data(), nullptr, dtype));
    }
    // Of numbers that every type holds: eighths in (-8, 8), or integers in (-64, 64).
    Array(infiniDtype_t type, std::vector<size_t> shape, uint32_t seed) : Array(type, shape) {
        for (size_t i = 0; i < count; ++i) {
            seed = seed * 1664525 + 1013904223;
            set(i, (int(seed >> 16) % 127 - 63) / (is_float() ? 8.0 : 1.0));
        }
    }
    Array(const Array &) = delete;
    ~Array() { infiniopDestroyTensorDescriptor(desc); }

    bool is_float() const { return dtype == F16 || dtype == BF16 || dtype == F32 || dtype == F64; }

    // For 0 or a normal number that the type holds.
    void set(size_t i, double value) {
        const float single = float(value);
        const uint32_t word = load<uint32_t>(&single);
        uint64_t bits = int64_t(value);
        if (dtype == F64) bits = load<uint64_t>(&value);
        if (dtype == F32) bits = word;
        if (dtype == BF16) bits = word >> 16;
        if (dtype == F16 && value) bits = (word >> 16 & 0x8000) | ((word << 1 >> 14) - (112 << 10));
        memcpy(&bytes[i * size], &bits, size);
    }

    double operator[](size_t i) const {
        uint64_t bits = 0;
        memcpy(&bits, &bytes[i * size], size);
        if (dtype == F16) return from_f16(uint16_t(bits));
        if (dtype == BF16) bits <<= 16;
        if (is_float()) return dtype == F64 ? load<double>(&bits) : load<float>(&bits);
        return double(int64_t(bits << (64 - 8 * size)) >> (64 - 8 * size));
    }

    infiniDtype_t dtype;
    size_t count = 1, size;
    std::vector<uint8_t> bytes;
    infiniopTensorDescriptor_t desc;
};

template <class Create, class Run, class... Inputs>
struct Call {
    // Runs it, and compares each element of the output with reference(index).
    template <class Reference, class... Parameters>
    void gives(const Reference &reference, Parameters... parameters) const {
        infiniopOperatorDescriptor_t desc;
        size_t size;
        std::apply(
            [&](const auto &...in) {
                OK(create(handle, &desc, out.desc, in.desc..., parameters...));
                OK(infiniopGetWorkspaceSize(desc, &size));
                std::vector<uint8_t> workspace(size, 0xff);
                allocations = 0;
                OK(run(desc, workspace.data(), size, out.bytes.data(), in.bytes.data()...,
                       nullptr));
                CHECK(allocations == 0);
            },
            inputs);
        OK(infiniopDestroyDescriptor(desc));

        const double tolerance = out.dtype == F16    ? 0x1.01p-11
                                 : out.dtype == BF16 ? 0x1.01p-8
                                 : out.dtype == F32  ? 0x1p-20
                                 : out.dtype == F64  ? 0x1p-46
                                                     : 0;
        const double floor = out.dtype == F64 ? 0x1p-46 : 0x1p-20;
        for (size_t i = 0; i < out.count; ++i) {
            const double found = out[i], expected = reference(i);
            if (found == expected || (std::isnan(found) && std::isnan(expected))) continue;
            if (std::abs(found - expected) <= tolerance * std::abs(expected) + floor &&
                std::isfinite(expected))
                continue;
            fprintf(stderr, "%s, dtype %d: element %zu of %zu is %.17g, expected %.17g\n", name,
                    int(out.dtype), i, out.count, found, expected);
            _Exit(1);
        }
        CHECK(std::count(out.bytes.end() - Array::kGuard, out.bytes.end(), Array::kDirt) ==
              Array::kGuard);
        std::fill(out.bytes.begin(), out.bytes.end(), Array::kDirt);
    }

    const char *name;
    Create create;
    Run run;
    Array &out;
    std::tuple<const Inputs &...> inputs;
};

template <class Create, class Run, class... Inputs>
Call<Create, Run, Inputs...> call(const char *name, Create create, Run run, Array &out,
                                  const Inputs &...inputs) {
    return {name, create, run, out, {inputs...}};
}
#define CALL(Name, ...) call(#Name, infiniopCreate##Name##Descriptor, infiniop##Name, __VA_ARGS__)

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void check_functions(infiniDtype_t dtype, size_t n) {
    Array in(dtype, {n}, 1), dy(dtype, {n}, 2), y(dtype, {n});
#define UNARY(Name, formula, ...)                                                                  \
    CALL(Name, y, in).gives([&](size_t i) { const double x = in[i]; return formula; }, ##__VA_ARGS__)
    UNARY(Abs, std::abs(x));
    UNARY(Neg, -x);
    UNARY(Sqr, x * x);
    UNARY(Sqrt, std::sqrt(x));
    UNARY(Sgn, (x > 0) - (x < 0));
    UNARY(Step, x > 0);
    UNARY(Floor, std::floor(x));
    UNARY(Ceil, std::ceil(x));
    UNARY(Trunc, std::trunc(x));
    UNARY(Round, std::round(x));
    UNARY(Exp, std::exp(x));
    UNARY(Expm1, std::expm1(x));
    UNARY(Log, std::log(x));
    UNARY(Sin, std::sin(x));
    UNARY(Cos, std::cos(x));
    UNARY(Tanh, std::tanh(x));
    UNARY(Relu, std::max(x, 0.0));
    UNARY(Elu, x > 0 ? x : std::expm1(x));
    UNARY(Sigmoid, sigmoid(x));
    UNARY(Silu, x * sigmoid(x));
    UNARY(HardSigmoid, std::clamp(x + 3, 0.0, 6.0) / 6);
    UNARY(HardSwish, x * std::clamp(x + 3, 0.0, 6.0) / 6);
    UNARY(Gelu, x * std::erfc(-x * M_SQRT1_2) / 2);
    UNARY(GeluTanh, x * sigmoid(std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x)));
    UNARY(QuickGelu, x * sigmoid(1.702 * x));
    UNARY(LeakyRelu, x > 0 ? x : x / 4, 0.25f);
    UNARY(Softplus, x > 5 ? x : std::log1p(std::exp(x)), 1.0f, 5.0f);
    CALL(SiluBack, y, dy, in).gives([&](size_t i) {
        return dy[i] * sigmoid(in[i]) * (1 + in[i] * sigmoid(-in[i]));
    });
    CALL(Div, y, dy, in).gives([&](size_t i) { return dy[i] / in[i]; });
}

void check_norms(infiniDtype_t dtype, size_t n) {
    Array x(dtype, {n}, 3), dy(dtype, {n}, 4), y(dtype, {n});
    const float eps = 0.25f;
    double mean = 0, square = 0, product = 0;
    for (size_t i = 0; i < n; ++i)
        mean += x[i], square += x[i] * x[i], product += x[i] * dy[i];
    mean /= n, square /= n, product /= n;
    const double rms = std::sqrt(square + eps);
    const auto standard = [&](size_t i) {
        return (x[i] - mean) / std::sqrt(square - mean * mean + eps);
    };
    CALL(Norm, y, x).gives(standard, eps);
    CALL(GroupNorm, y, x).gives(standard, 1, eps);
    CALL(RMSNorm, y, x, dy).gives([&](size_t i) { return x[i] / rms * dy[i]; }, eps);
    CALL(L2Norm, y, x).gives([&](size_t i) { return x[i] / std::sqrt(square * n); }, 0.0f);
    CALL(RMSNormBack, y, dy, x)
        .gives([&](size_t i) { return (dy[i] - x[i] * product / (rms * rms)) / rms; }, eps);
}

void check_sums_and_resampling(infiniDtype_t dtype, size_t n) {
    Array x(dtype, {3, n}, 5), row(dtype, {1, n}), column(dtype, {3, 1}), ids(I32, {3});
    const auto column_sum = [&](size_t i) { return x[i] + x[n + i] + x[2 * n + i]; };
    CALL(RepeatBack, row, x).gives(column_sum);
    CALL(RepeatBack, column, x).gives([&](size_t r) {
        double sum = 0;
        for (size_t i = 0; i < n; ++i)
            sum += x[r * n + i];
        return sum;
    });
    for (size_t i = 0; i < 3; ++i)
        ids.set(i, 0);
    CALL(GetRowsBack, row, x, ids).gives(column_sum);

    const size_t width = 2 * n - 1;
    Array fine(dtype, {5, width}), embedding(dtype, {3, 2 * n}), t(F32, {3}, 6);
    CALL(Upscale, fine, x)
        .gives(
            [&](size_t i) {
                const size_t r = i / width, c = i % width, top = r / 2 * n,
                             bottom = (r + 1) / 2 * n;
                return (x[top + c / 2] + x[top + (c + 1) / 2] + x[bottom + c / 2] +
                        x[bottom + (c + 1) / 2]) /
                       4;
            },
            INFINIOP_UPSCALE_BILINEAR_ALIGN_CORNERS);
    CALL(TimestepEmbedding, embedding, t)
        .gives(
            [&](size_t i) {
                const double angle = t[i / (2 * n)] * std::pow(100, -double(i % n) / n);
                return i / n % 2 ? std::sin(angle) : std::cos(angle);
            },
            100.0);
}

void check_any_type(infiniDtype_t dtype, size_t n) {
    Array a(dtype, {2, n}, 7), b(dtype, {n}, 8), signs(dtype, {2, 1}), y(dtype, {2, n});
    signs.set(0, 1), signs.set(1, -1);
    CALL(Add, y, a, b).gives([&](size_t i) { return a[i] + b[i % n]; });
    CALL(Sub, y, a, b).gives([&](size_t i) { return a[i] - b[i % n]; });
    CALL(Mul, y, a, signs).gives([&](size_t i) { return a[i] * signs[i / n]; });
    CALL(Repeat, y, signs).gives([&](size_t i) { return signs[i / n]; });
    for (infiniDtype_t other : {F16, BF16, F32, F64, I8, I32, I64}) {
        Array to(other, {2 * n});
        CALL(Cpy, to, a).gives([&](size_t i) { return to.is_float() ? a[i] : std::trunc(a[i]); });
    }
    for (size_t factor : {2, 4}) {
        Array wide(dtype, {factor * n});
        CALL(Upscale, wide, b)
            .gives([&](size_t i) { return b[i / factor]; }, INFINIOP_UPSCALE_NEAREST);
    }

    Array scalar(I64, {}), c(dtype, {n}, 8), range(dtype, {std::min<size_t>(n, 200)});
    for (size_t place : {n - 1, n / 2, size_t(0)}) {
        c.set(place, 100);
        CALL(Argmax, scalar, c).gives([&](size_t) { return place; });
    }
    CALL(CountEqual, scalar, b, c).gives([&](size_t) { return n - std::min<size_t>(n, 3); });
    CALL(Arange, range).gives([](size_t i) { return i - 100.0; }, -100.0, range.count - 100.0, 1.0);
}

// Infinities, NaNs and subnormals among them.
void check_halves(infiniDtype_t dtype) {
    Array halves(dtype, {1 << 12}), singles(F32, {1 << 12}), back(dtype, {1 << 12});
    for (size_t i = 0; i < halves.count; ++i) {
        const auto bits = uint16_t(i << 4 | (i & 15));
        memcpy(&halves.bytes[2 * i], &bits, 2);
    }
    const auto same = [&](size_t i) { return halves[i]; };
    CALL(Cpy, singles, halves).gives(same);
    for (size_t i = 0; i < halves.count; ++i) {
        const float value = float(halves[i]);
        memcpy(&singles.bytes[4 * i], &value, 4);
    }
    CALL(Cpy, back, singles).gives(same);
}

// Large enough for streaming stores and for every thread.
void check_large() {
    Array x(F64, {1031}, 9), y(F64, {2100, 1031});
    CALL(Repeat, y, x).gives([&](size_t i) { return x[i % 1031]; });
}

} // namespace

int main() {
    OK(infiniopCreateHandle(&handle));
    OK(infiniopSetThreadCount(handle, 2));
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        OK(infiniopSetIsa(handle, isa));
        for (size_t n : {1, 7, 16, 33, 64, 95, 301}) {
            for (infiniDtype_t dtype : {F16, BF16, F32, F64}) {
                check_functions(dtype, n);
                check_norms(dtype, n);
                check_sums_and_resampling(dtype, n);
            }
            for (infiniDtype_t dtype : {F16, BF16, F32, F64, I8, I16, I32, I64})
                check_any_type(dtype, n);
        }
        check_halves(F16);
        check_halves(BF16);
        check_large();
    }
    OK(infiniopDestroyHandle(handle));
}
