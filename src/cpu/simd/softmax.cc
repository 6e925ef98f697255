#include "cpu/ops/attention_kernels.h"
#include "cpu/ops/matmul_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/math.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// The maximum of a run. It may miss a NaN, which then spoils the sum instead.
template <class T>
INFINIOP_INLINE RealOf<T> greatest(const T *x, int64_t count) {
    using Real = RealOf<T>;
    constexpr int64_t kStep = kLanes<Real>;
    const Vec<Real> lowest = splat(-kInfinity<Real>);
    Vec<Real> top = lowest;
    for (; count >= 4 * kStep; count -= 4 * kStep, x += 4 * kStep)
        top = max(max(max(load(x), load(x + kStep)), max(load(x + 2 * kStep), load(x + 3 * kStep))),
                  top);
    for_spans<Real>(count, [&](auto span) INFINIOP_INLINE_LAMBDA {
        top = max(span.keep(span.of(x), lowest), top);
    });
    return reduce_max(top);
}

// The sum of term(x). Unless `kept` is NULL, the terms go there.
template <class T, class Term>
INFINIOP_INLINE double sum_terms(const T *x, int64_t count, RealOf<T> *kept, Term term) {
    // This pass has time to spare, so it asks for the next row, which usually follows this one.
    const int64_t ahead = min<int64_t>(count * sizeof(T), 64 << 10);
    return accumulate<RealOf<T>, 1>(count,
                                    [=](auto span, auto *sum) INFINIOP_INLINE_LAMBDA {
                                        prefetch(x + span.at, ahead);
                                        const auto terms = span.keep(term(span.of(x)));
                                        if (kept) span.put(kept, terms);
                                        *sum += terms;
                                    })
        .values[0];
}

template <class T>
void softmax(void *out, const void *in, int64_t count) {
    using Real = RealOf<T>;
    const T *x = static_cast<const T *>(in);
    T *y = static_cast<T *>(out);
    const Real top = greatest(x, count);
    const auto term = [=](Vec<Real> v) INFINIOP_INLINE_LAMBDA { return decay(v - top); };

    // The terms wait in y or, if that would round them, on the stack. Too many are computed twice.
    constexpr int64_t kRoom = kIsHalf<T> ? 4096 : 1;
    alignas(64) Real room[kRoom];
    Real *kept = static_cast<Real *>(out);
    if constexpr (kIsHalf<T>) kept = count <= kRoom ? room : nullptr;
    const auto scale = Real(1 / sum_terms(x, count, kept, term));
    generate(y, count, false, [=](auto span) INFINIOP_INLINE_LAMBDA {
        return (!kIsHalf<T> || kept ? span.of(kept) : term(span.of(x))) * scale;
    });
}

template <class T>
void log_softmax(void *out, const void *in, int64_t count) {
    using Real = RealOf<T>;
    const T *x = static_cast<const T *>(in);
    const Real top = greatest(x, count);
    const double sum = sum_terms(
        x, count, nullptr, [=](Vec<Real> v) INFINIOP_INLINE_LAMBDA { return decay(v - top); });
    const auto excess = Real(__builtin_log(sum));
    generate(static_cast<T *>(out), count, false,
             [=](auto span) INFINIOP_INLINE_LAMBDA { return (span.of(x) - top) - excess; });
}

// Attention's scores come in parts. One with nothing but -inf must weigh 0, and not NaN.
template <class V>
INFINIOP_INLINE V finite_or_zero(V top) {
    return top == -kInfinity<float> ? V{} : top;
}

Mass weigh_row(float *scores, int64_t count, float scale) {
    const float top = greatest(scores, count), shift = finite_or_zero(top);
    return {top, float(sum_terms(scores, count, scores, [=](Floats v) INFINIOP_INLINE_LAMBDA {
                return decay((v - shift) * scale);
            }))};
}

void weigh_band(RunningSoftmax &running, float *weights, const float *scores, int keys, int panels,
                float scale) {
    constexpr int kStep = kLanes<float>;
    for (int panel = 0; panel < panels; ++panel, weights += kChunk * kStep) {
        const int lane = panel * kStep;
        const Floats before = load(running.top + lane);
        Floats top = before, sum{};
        for (int first = 0; first < keys; first += kStripRows) {
            // Whole strips: their last rows repeat a key, and are not seen.
            const float *strip = scores + (first * panels + panel * kStripRows) * kStep;
            Vec<uint32_t> seen = load(running.seen[first / 32] + lane) >> first % 32;
            if (first % 32 + kStripRows > 32)
                seen |= load(running.seen[first / 32 + 1] + lane) << (32 - first % 32);
            Floats strip_top = splat(-kInfinity<float>);
            INFINIOP_UNROLL
            for (int row = 0; row < kStripRows; ++row) {
                const Floats score = Vec<int32_t>(seen << (31 - row)) < 0
                                         ? load(strip + row * kStep)
                                         : splat(-kInfinity<float>);
                store(weights + (first + row) * kStep, score);
                strip_top = max(score, strip_top);
            }
            top = max(strip_top, top);
        }
        const Floats shift = finite_or_zero(top), rescale = decay((before - shift) * scale);
        INFINIOP_UNROLL_BY(2)
        for (int key = 0; key < keys; ++key) {
            const Floats weight = decay((load(weights + key * kStep) - shift) * scale);
            store(weights + key * kStep, weight);
            sum += weight;
        }
        store(running.top + lane, top);
        store(running.rescale + lane, rescale);
        store(running.sum + lane, mul_add(load(running.sum + lane), rescale, sum));
    }
}

void add_block(float *out, const float *block, const RunningSoftmax &running, int64_t strips,
               int panels) {
    constexpr int kStep = kLanes<float>;
    for (int64_t strip = 0; strip < strips; ++strip) {
        for (int panel = 0; panel < panels; ++panel) {
            const Floats rescale = load(running.rescale + panel * kStep);
            INFINIOP_UNROLL
            for (int row = 0; row < kStripRows; ++row, out += kStep, block += kStep)
                store(out, mul_add(load(out), rescale, load(block)));
        }
    }
}

} // namespace

const SoftmaxKernels softmax_kernels = {
    [](infiniDtype_t dtype) {
        return for_float(dtype,
                         [](auto tag) -> SoftmaxFn { return softmax<TypeOf<decltype(tag)>>; });
    },
    [](infiniDtype_t dtype) {
        return for_float(dtype,
                         [](auto tag) -> SoftmaxFn { return log_softmax<TypeOf<decltype(tag)>>; });
    },
    weigh_row,
    weigh_band,
    add_block,
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
