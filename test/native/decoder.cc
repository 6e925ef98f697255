// A decoder's kernels against scalar references, on each instruction set, without allocating.
// Under scripts/emulate, this is what runs their AVX-512 and NEON code.
#include "allocations.h"
#include "check.h"

#include <infiniop.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace {

constexpr auto F16 = INFINI_DTYPE_F16, BF16 = INFINI_DTYPE_BF16, F32 = INFINI_DTYPE_F32,
               F64 = INFINI_DTYPE_F64, I32 = INFINI_DTYPE_I32;
using Doubles = std::vector<double>;

infiniopHandle_t handle;

// Runs a descriptor with a dirty workspace, and destroys it.
template <class Run, class... Arguments>
void launch(infiniopOperatorDescriptor_t desc, Run run, Arguments... arguments) {
    size_t size;
    OK(infiniopGetWorkspaceSize(desc, &size));
    std::vector<uint8_t> workspace(size, 0xff);
    allocations = 0;
    OK(run(desc, workspace.data(), size, arguments..., nullptr));
    CHECK(allocations == 0);
    OK(infiniopDestroyDescriptor(desc));
}

// A dense tensor with guard bytes behind it. Its values come and go by Cpy, which operators.cc
// checks.
class Array {
public:
    // Of NaNs, or of -1.
    Array(infiniDtype_t type, const std::vector<size_t> &shape) : dtype_(type) {
        for (size_t length : shape)
            count_ *= length;
        bytes_.assign(count_ * (type == F64 ? 8 : type == F16 || type == BF16 ? 2 : 4), 0xff);
        bytes_.resize(bytes_.size() + kGuard, 0xff);
        OK(infiniopCreateTensorDescriptor(&desc, shape.size(), shape.data(), nullptr, type));
        OK(infiniopCreateTensorDescriptor(&doubles_, 1, &count_, nullptr, F64));
    }
    // Of numbers that every float type holds: multiples of `unit`, a power of 2, up to 63 of them.
    Array(infiniDtype_t type, const std::vector<size_t> &shape, uint32_t seed, double unit = 0.125)
        : Array(type, shape) {
        Doubles values(count_);
        for (double &value : values) {
            seed = seed * 1664525 + 1013904223;
            value = (int(seed >> 16) % 127 - 63) * unit;
        }
        set(values);
    }
    Array(const Array &) = delete;
    ~Array() {
        infiniopDestroyTensorDescriptor(desc);
        infiniopDestroyTensorDescriptor(doubles_);
    }

    void *data() { return bytes_.data(); }
    void set(const Doubles &values) {
        copy(desc, doubles_, data(), values.data());
        given_ = values;
    }
    // What was last set.
    double operator[](size_t i) const { return given_[i]; }

    // Each element is reference(index), but for its own rounding and an error of `ulps` in the type
    // of the computation, at the size of that value plus `size`.
    template <class Reference>
    void holds(const char *name, double ulps, double size, const Reference &reference) {
        Doubles found(count_);
        copy(doubles_, desc, found.data(), data());
        const double epsilon = dtype_ == F64 ? 0x1p-52 : 0x1p-23,
                     rounding = dtype_ == F16    ? 0x1p-11
                                : dtype_ == BF16 ? 0x1p-8
                                                 : 0,
                     subnormal = dtype_ == F16 ? 0x1p-25 : 0;
        for (size_t i = 0; i < count_; ++i) {
            const double expected = reference(i),
                         error = ulps * epsilon * (std::abs(expected) + size),
                         slack = error + rounding * (std::abs(expected) + error) + subnormal;
            if (found[i] == expected || (std::isnan(found[i]) && std::isnan(expected))) continue;
            if (ulps && std::isfinite(expected) && std::abs(found[i] - expected) <= slack) continue;
            fprintf(stderr, "%s, dtype %d: element %zu of %zu is %.17g, expected %.17g\n", name,
                    int(dtype_), i, count_, found[i], expected);
            _Exit(1);
        }
        CHECK(std::count(bytes_.end() - kGuard, bytes_.end(), 0xff) == kGuard);
    }

    infiniopTensorDescriptor_t desc;

private:
    static constexpr ptrdiff_t kGuard = 64;

    static void copy(infiniopTensorDescriptor_t dst, infiniopTensorDescriptor_t src, void *to,
                     const void *from) {
        infiniopOperatorDescriptor_t cpy;
        OK(infiniopCreateCpyDescriptor(handle, &cpy, dst, src));
        launch(cpy, infiniopCpy, to, from);
    }

    infiniDtype_t dtype_;
    size_t count_ = 1;
    std::vector<uint8_t> bytes_;
    Doubles given_;
    infiniopTensorDescriptor_t doubles_;
};

// Runs an operator on the arrays. `parameters` follow them when the descriptor is created.
template <class Create, class Run, class... Arrays>
auto call(Create create, Run run, Arrays &...arrays) {
    return [=, &arrays...](auto... parameters) {
        infiniopOperatorDescriptor_t desc;
        OK(create(handle, &desc, arrays.desc..., parameters...));
        launch(desc, run, arrays.data()...);
    };
}
#define CALL(Name, ...) call(infiniopCreate##Name##Descriptor, infiniop##Name, __VA_ARGS__)

// The ulps below are those of test/cases/decoder.py, for the greatest values that an Array holds.

void check_softmax(infiniDtype_t dtype, size_t n) {
    const size_t rows = std::min<size_t>(n, 3);
    Array x(dtype, {rows, n}, 1), y(dtype, {rows, n}), logs(dtype, {rows, n}),
        causal(dtype, {rows, n});
    Doubles values(rows * n);
    for (size_t i = 0; i < values.size(); ++i)
        values[i] = i % n % 5 == 4 ? -INFINITY : x[i];
    x.set(values);
    std::vector<long double> sums(rows), causal_sums(rows);
    const auto seen = [&](size_t i) { return i % n <= n - rows + i / n; };
    for (size_t i = 0; i < values.size(); ++i) {
        sums[i / n] += std::exp(x[i]);
        causal_sums[i / n] += seen(i) ? std::exp(x[i]) : 0;
    }
    CALL(Softmax, y, x)(-1);
    y.holds("Softmax", 16, 0, [&](size_t i) { return std::exp(x[i]) / sums[i / n]; });
    CALL(LogSoftmax, logs, x)(-1);
    logs.holds("LogSoftmax", 2, 8, [&](size_t i) { return x[i] - std::log(double(sums[i / n])); });
    CALL(CausalSoftmax, causal, x)();
    causal.holds("CausalSoftmax", 16, 0,
                 [&](size_t i) { return seen(i) ? std::exp(x[i]) / causal_sums[i / n] : 0; });
}

void check_swiglu_and_norms(infiniDtype_t dtype, size_t n) {
    Array a(dtype, {n}, 2), b(dtype, {n}, 3), w(dtype, {n}, 4), gated(dtype, {n});
    CALL(SwiGLU, gated, a, b)();
    gated.holds("SwiGLU", 5, 0, [&](size_t i) { return a[i] * b[i] / (1 + std::exp(-b[i])); });

    const float eps = 0.25f;
    double mean = 0, square = 0;
    long double variance = 0;
    for (size_t i = 0; i < n; ++i)
        mean += a[i], square += (a[i] + b[i]) * (a[i] + b[i]);
    mean /= n, square /= n;
    for (size_t i = 0; i < n; ++i)
        variance += (a[i] - mean) * (a[i] - mean) / n;

    Array y(dtype, {n}), sum(dtype, {n});
    CALL(AddRMSNorm, y, sum, a, b, w)(eps);
    sum.holds("AddRMSNorm's sum", 0, 0, [&](size_t i) { return a[i] + b[i]; });
    y.holds("AddRMSNorm", 8, 0,
            [&](size_t i) { return (a[i] + b[i]) / std::sqrt(square + eps) * w[i]; });

    Array affine(dtype, {n}), xhat(dtype, {n}), deviation(dtype, {});
    const double root = std::sqrt(double(variance) + eps);
    CALL(LayerNorm, affine, xhat, deviation, a, w, b)(eps);
    deviation.holds("LayerNorm's std", 8, 0, [&](size_t) { return root; });
    xhat.holds("LayerNorm's xhat", 8, 0.5, [&](size_t i) { return (a[i] - mean) / root; });
    affine.holds("LayerNorm", 10, 12, [&](size_t i) { return (a[i] - mean) / root * w[i] + b[i]; });
}

void check_rope(infiniDtype_t dtype, size_t n) {
    Array x(dtype, {2, 3, 2 * n}, 5), sin(dtype, {4, n}, 6), cos(dtype, {4, n}, 7), pos(I32, {2});
    pos.set({3, 1});
    for (const auto algo : {INFINIOP_ROPE_ALGO_GPT_J, INFINIOP_ROPE_ALGO_GPT_NEOX}) {
        Array y(dtype, {2, 3, 2 * n});
        CALL(RoPE, y, x, pos, sin, cos)(algo);
        const bool adjacent = algo == INFINIOP_ROPE_ALGO_GPT_J;
        // The products and their sums are exact, so the ulp only admits a 16-bit rounding.
        y.holds("RoPE", 1, 0, [&](size_t i) {
            const size_t apart = adjacent ? 1 : n, pair = adjacent ? i / 2 % n : i % n,
                         at = size_t(pos[i / (6 * n)]) * n + pair;
            return i / apart % 2 ? x[i - apart] * sin[at] + x[i] * cos[at]
                                 : x[i] * cos[at] - x[i + apart] * sin[at];
        });
    }
}

void check_topk(infiniDtype_t dtype, size_t n) {
    const size_t k = std::min<size_t>(n, 5);
    Array x(dtype, {n}, 8);
    Doubles given(n);
    for (size_t i = 0; i < n; ++i)
        given[i] = i == n - 2 ? NAN : x[i];
    x.set(given);
    for (const bool largest : {true, false}) {
        Array values(dtype, {k}), indices(I32, {k});
        infiniopTopKDescriptor_t desc;
        OK(infiniopCreateTopKDescriptor(handle, &desc, values.desc, indices.desc, x.desc, k, 0,
                                        largest, true));
        launch(desc, infiniopTopK, values.data(), indices.data(), x.data(), k, 0, largest, true);
        const auto rank = [&](size_t i) {
            return (largest ? -1 : 1) * (std::isnan(x[i]) ? INFINITY : x[i]);
        };
        std::vector<size_t> order(n);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(),
                         [&](size_t i, size_t j) { return rank(i) < rank(j); });
        indices.holds("TopK's indices", 0, 0, [&](size_t i) { return order[i]; });
        values.holds("TopK", 0, 0, [&](size_t i) { return x[order[i]]; });
    }
}

void check_copies(infiniDtype_t dtype, size_t n) {
    Array weight(dtype, {4, n}, 9), ids(I32, {2}), rows(F32, {2, n}), copy(dtype, {4, n});
    ids.set({3, 1});
    infiniopOperatorDescriptor_t embedding, rearrange;
    OK(infiniopCreateEmbeddingDescriptor(handle, &embedding, rows.desc, ids.desc, weight.desc));
    OK(infiniopCreateRearrangeDescriptor(handle, &rearrange, copy.desc, weight.desc));
    allocations = 0;
    OK(infiniopEmbedding(embedding, rows.data(), ids.data(), weight.data(), nullptr));
    OK(infiniopRearrange(rearrange, copy.data(), weight.data(), nullptr));
    CHECK(allocations == 0);
    OK(infiniopDestroyEmbeddingDescriptor(embedding));
    OK(infiniopDestroyRearrangeDescriptor(rearrange));
    rows.holds("Embedding", 0, 0, [&](size_t i) { return weight[size_t(ids[i / n]) * n + i % n]; });
    copy.holds("Rearrange", 0, 0, [&](size_t i) { return weight[i]; });
}

struct Sizes {
    size_t heads, group, tokens, pos, width; // the heads are those of keys
};

void check_attention(infiniDtype_t dtype, infiniDtype_t stored, const Sizes &sizes) {
    const auto [heads, group, tokens, pos, width] = sizes;
    const size_t total = pos + tokens, room = total + 2;
    Array q(dtype, {heads * group, tokens, width}, 10, 0x1p-4),
        out(dtype, {tokens, heads * group, width}), k(dtype, {heads, tokens, width}, 11, 0x1p-6),
        v(dtype, {heads, tokens, width}, 12, 0x1p-6),
        k_cache(stored, {heads, room, width}, 13, 0x1p-6),
        v_cache(stored, {heads, room, width}, 14, 0x1p-6), position(I32, {});
    // Returns what the cache must hold afterwards.
    const auto poison = [&, s = sizes](Array &cache, const Array &fresh) {
        Doubles before(s.heads * room * s.width), after(before.size());
        for (size_t i = 0; i < before.size(); ++i) {
            const size_t head = i / s.width / room, row = i / s.width % room;
            after[i] = before[i] = row < s.pos ? cache[i] : NAN;
            if (row >= s.pos && row < total)
                after[i] = fresh[(head * s.tokens + row - s.pos) * s.width + i % s.width];
        }
        cache.set(before);
        return after;
    };
    const Doubles keys = poison(k_cache, k), values = poison(v_cache, v);

    Doubles expected(tokens * heads * group * width);
    for (size_t row = 0; row < tokens * heads * group; ++row) {
        const size_t token = row / (heads * group), head = row % (heads * group);
        double sum = 0, *result = &expected[row * width];
        for (size_t key = 0; key <= pos + token; ++key) {
            const size_t at = (head / group * room + key) * width;
            double score = 0;
            for (size_t i = 0; i < width; ++i)
                score += q[(head * tokens + token) * width + i] * keys[at + i];
            const double weight = std::exp(score / std::sqrt(width));
            sum += weight;
            for (size_t i = 0; i < width; ++i)
                result[i] += weight * values[at + i];
        }
        for (size_t i = 0; i < width; ++i)
            result[i] /= sum;
    }

    position.set({double(pos)});
    dtype == stored ? CALL(Attention, out, q, k, v, k_cache, v_cache)(pos)
                    : CALL(AttentionAt, out, q, k, v, k_cache, v_cache, position)();
    // The scores are exact and the values below 1. Most of the error is from two sums of 128 terms.
    out.holds("Attention", 128 + 32, 1, [&](size_t i) { return expected[i]; });
    k_cache.holds("Attention's keys", 0, 0, [&](size_t i) { return keys[i]; });
    v_cache.holds("Attention's values", 0, 0, [&](size_t i) { return values[i]; });
}

} // namespace

int main() {
    OK(infiniopCreateHandle(&handle));
    OK(infiniopSetThreadCount(handle, 2));
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        OK(infiniopSetIsa(handle, isa));
        for (infiniDtype_t dtype : {F16, BF16, F32, F64}) {
            for (size_t n : {1, 7, 16, 33, 64, 95, 301}) {
                check_softmax(dtype, n);
                check_swiglu_and_norms(dtype, n);
                check_rope(dtype, n);
                check_copies(dtype, n);
                if (dtype != F64) check_topk(dtype, n);
            }
        }
        check_softmax(F16, 4101); // too long for its terms to be kept
        for (infiniDtype_t stored : {F16, BF16, F32}) {
            // Segments of keys: one, several, and one that the first rows cannot see. Then bands of
            // rows: part of a panel, several panels over two blocks of keys, and two bands.
            for (const Sizes &sizes :
                 {Sizes{2, 1, 1, 0, 1}, Sizes{2, 3, 1, 260, 80}, Sizes{1, 2, 4, 126, 19},
                  Sizes{2, 1, 9, 0, 7}, Sizes{1, 5, 7, 117, 33}, Sizes{1, 3, 23, 5, 16}})
                check_attention(F32, stored, sizes);
        }
        check_attention(F16, F16, {1, 4, 1, 40, 64});
        check_attention(BF16, BF16, {1, 2, 9, 0, 64});
    }
    OK(infiniopDestroyHandle(handle));
}
