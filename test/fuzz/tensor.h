// A tensor of a fuzzed call: its layout, its place in memory and its data.
#pragma once

#include "choices.h"
#include "status.h"

#include <infiniop.h>

#include <algorithm>
#include <vector>

namespace fuzz {

using Shape = std::vector<size_t>;
using Dtype = infiniDtype_t;

constexpr Dtype F16 = INFINI_DTYPE_F16, BF16 = INFINI_DTYPE_BF16, F32 = INFINI_DTYPE_F32,
                F64 = INFINI_DTYPE_F64, I32 = INFINI_DTYPE_I32, I64 = INFINI_DTYPE_I64;
constexpr Dtype kNarrowFloats[] = {F32, F16, BF16}, kFloats[] = {F32, F16, BF16, F64};
constexpr Dtype kIntegers[] = {I32,
                               I64,
                               INFINI_DTYPE_U32,
                               INFINI_DTYPE_U64,
                               INFINI_DTYPE_I16,
                               INFINI_DTYPE_U16,
                               INFINI_DTYPE_I8,
                               INFINI_DTYPE_U8};
constexpr Dtype kQuantized[] = {INFINI_DTYPE_Q4_0, INFINI_DTYPE_Q8_0,   INFINI_DTYPE_Q4_1,
                                INFINI_DTYPE_Q5_0, INFINI_DTYPE_Q5_1,   INFINI_DTYPE_Q4_K,
                                INFINI_DTYPE_Q5_K, INFINI_DTYPE_Q6_K,   INFINI_DTYPE_Q2_K,
                                INFINI_DTYPE_Q3_K, INFINI_DTYPE_IQ4_NL, INFINI_DTYPE_IQ4_XS,
                                INFINI_DTYPE_MXFP4};
constexpr Dtype kPacked[] = {
    INFINI_DTYPE_Q4_0_PACKED, INFINI_DTYPE_Q8_0_PACKED,   INFINI_DTYPE_Q4_1_PACKED,
    INFINI_DTYPE_Q5_0_PACKED, INFINI_DTYPE_Q5_1_PACKED,   INFINI_DTYPE_Q4_K_PACKED,
    INFINI_DTYPE_Q5_K_PACKED, INFINI_DTYPE_Q6_K_PACKED,   INFINI_DTYPE_Q2_K_PACKED,
    INFINI_DTYPE_Q3_K_PACKED, INFINI_DTYPE_IQ4_NL_PACKED, INFINI_DTYPE_IQ4_XS_PACKED,
    INFINI_DTYPE_MXFP4_PACKED};

template <size_t kCount>
bool among(const Dtype (&set)[kCount], Dtype dtype) {
    return std::count(set, set + kCount, dtype);
}

// An element, or a block of a quantized type.
struct Unit {
    explicit Unit(Dtype dtype) { infiniopGetDtypeBlock(dtype, &length, &bytes); }
    size_t alignment() const { return length > 1 ? 2 - bytes % 2 : bytes; }

    size_t length = 1, bytes = 1;
};

inline double count(const Shape &shape) {
    double product = 1;
    for (size_t length : shape)
        product *= double(length);
    return product;
}

struct Tensor {
    enum Rule { kOutput = 1, kDenseRows = 2, kAbsent = 4, kNotNegative = 8, kRisingIds = 16 };

    // Transposed, with gaps, reversed or broadcast, as far as the rules allow.
    void draw_strides(Choices &in) {
        const int rank = int(shape.size());
        const size_t block = Unit(dtype).length;
        const int fixed = among(kPacked, dtype) ? 2 : block > 1 || rules & kDenseRows;
        std::vector<int> order;
        for (int axis = rank - 1; axis >= 0; --axis)
            order.push_back(axis);
        for (int i = fixed; i < rank; ++i)
            if (in.one_in(3)) std::swap(order[i], order[i + in.below(rank - i)]);
        strides.resize(rank);
        size_t step = 1;
        for (int i = 0; i < rank; ++i) {
            const int twist = i < fixed ? 0 : int(in.below(8));
            if (twist == 4) step += block * in.pick({1, 3, 16});
            if (twist == 5) step *= 2;
            if (twist == 6 && !(rules & kOutput)) {
                strides[order[i]] = 0;
                continue;
            }
            strides[order[i]] = twist == 7 ? -step : step;
            step *= std::max<size_t>(shape[order[i]], 1);
        }
    }

    void perturb(Choices &in) {
        const size_t axis = in.below(shape.size());
        const auto fault = shape.empty() ? in.below(4) : in.below(8);
        if (fault == 0) rules ^= kAbsent;
        if (fault == 1) dtype = Dtype(in.one_in(8) ? in.any_integer() : in.below(21));
        if (fault == 2) dtype = in.one_in(4) ? in.pick(kPacked) : in.pick(kQuantized);
        if (fault == 3) shape.insert(shape.begin() + axis, in.below(9) + 1, in.pick({1, 2, 0}));
        if (fault == 4) shape.erase(shape.begin() + axis);
        if (fault == 5) shape[axis] += in.pick({1, -1});
        if (fault == 6) shape[axis] = in.any_integer();
        if (fault == 7 || !strides.empty()) draw_strides(in);
        for (size_t i = 0; fault == 7 && i < shape.size(); ++i)
            if (i == axis || in.one_in(2)) strides[i] = in.any_integer();
    }

    // Works out the rest of the members, for a layout that the library has accepted.
    void measure() {
        if (rules & kAbsent || count(shape) == 0) return;
        const Unit unit(dtype);
        run = unit.bytes;
        int64_t dense = 1;
        for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
            const bool last = axis + 1 == shape.size();
            const int64_t length = shape[axis] / (last ? unit.length : 1);
            if (length == 1) continue;
            const int64_t stride = strides.empty() ? dense : strides[axis];
            const int64_t step = (last ? stride : stride / int64_t(unit.length)) * unit.bytes;
            if (axes.empty() && step == run) {
                run *= length;
                continue;
            }
            axes.insert(axes.begin(), {length, step});
            begin += std::min<int64_t>(step, 0) * (length - 1);
            end += std::max<int64_t>(step, 0) * (length - 1);
        }
        end += run;
    }

    // Calls visit(offset from the data pointer) for each run of the tensor's bytes.
    template <class Visit>
    void for_each_run(const Visit &visit, size_t axis = 0, int64_t offset = 0) const {
        if (run == 0) return;
        if (axis == axes.size()) return visit(offset);
        for (int64_t i = 0; i < axes[axis].length; ++i)
            for_each_run(visit, axis + 1, offset + i * axes[axis].step);
    }

    // Floats are truncated, which is as good as rounding here.
    uint64_t encode(double value) const {
        const float single = float(value);
        uint64_t wide;
        uint32_t bits;
        std::memcpy(&wide, &value, 8);
        std::memcpy(&bits, &single, 4);
        if (dtype == F64) return wide;
        if (dtype == F32) return bits;
        if (dtype == BF16) return bits >> 16;
        if (dtype != F16) return std::abs(value) < 0x1p63 ? int64_t(value) : wide;
        const float size = std::abs(single);
        const uint32_t sign = bits >> 16 & 0x8000;
        if (std::isnan(size)) return sign | 0x7e00;
        if (size >= 0x1p16f) return sign | 0x7c00;
        if (size < 0x1p-14f) return sign | uint32_t(size * 0x1p24f);
        return sign | ((bits << 1 >> 14) - (112 << 10));
    }

    // Fills the gaps too.
    void fill(Choices &in) const {
        enum Style { kSpread, kPeaked, kTied, kRising, kFalling, kConstant, kBits, kStyles };
        const Unit unit(dtype);
        const size_t width = unit.alignment(), n = (end - begin) / width;
        Style style =
            unit.length > 1 ? kBits : Style(in.below(kStyles - (id_limit && !in.rarely())));
        if (rules & kRisingIds && !in.rarely()) style = kRising;
        const double scale = in.one_in(4) ? std::pow(10, in.pick({2, 4, -3, 19, 38, -20, -40, 307}))
                                          : in.pick({8, 1, 40});
        Random random{in.bytes(1)};
        const auto store = [&](size_t i, uint64_t bits) {
            uint8_t *at = data + begin + i * width;
            std::memcpy(at, &bits, std::min(width, sizeof bits));
        };
        // Long data repeats, or drawing it would take longer than the kernel.
        const size_t period = style == kRising || style == kFalling ? n : std::min<size_t>(n, 8191);
        for (size_t i = 0; i < period; ++i) {
            double u = random.uniform();
            if (style == kPeaked) u = std::pow(u, 16);
            if (style == kTied) u = int(u * 4) / 4.0;
            if (style == kRising || style == kFalling)
                u = double(style == kRising ? i : n - 1 - i) / n;
            if (style == kConstant) u = 0;
            double value = (rules & kNotNegative ? u : 2 * u - 1) * scale;
            if (id_limit) value = u * double(id_limit);
            store(i, style == kBits ? random() : encode(value));
        }
        for (size_t i = period; i < n; i += period)
            std::memcpy(data + begin + i * width, data + begin, std::min(period, n - i) * width);
        if (n == 0 || !in.one_in(id_limit ? 16 : 4)) return;
        const uint64_t odd = among(kFloats, dtype) ? encode(in.any_real()) : in.any_integer();
        for (size_t left = in.pick<size_t>({1, 3, period / 2, 4 * period}); left > 0; --left)
            store(random() % n, odd);
    }

    // Its elements, with one NaN for all: which payload survives is not promised.
    std::string contents() const {
        std::string all;
        for_each_run([&](int64_t offset) { all.append((const char *)data + offset, run); });
        if (!among(kFloats, dtype)) return all;
        const size_t width = Unit(dtype).bytes;
        const uint64_t infinity = encode(INFINITY), magnitude = ~0ull >> (65 - 8 * width);
        for (size_t at = 0; at < all.size(); at += width) {
            uint64_t bits = 0;
            std::memcpy(&bits, &all[at], width);
            if ((bits & magnitude) > infinity) std::memset(&all[at], 0xff, width);
        }
        return all;
    }

    Dtype dtype;
    Shape shape;
    int rules = 0;
    size_t id_limit = 0;              // if not 0, the values are mostly indices below this
    std::vector<ptrdiff_t> strides{}; // none if it is dense

    struct Axis {
        int64_t length, step;
    };
    std::vector<Axis> axes{};
    int64_t run = 0, begin = 0, end = 0; // in bytes
    uint8_t *data = nullptr;
};

} // namespace fuzz
