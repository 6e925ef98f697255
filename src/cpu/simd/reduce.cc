#include "cpu/ops/reduce_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// One pass finds the first block that holds the maximum, or a NaN. Only that is read again.
template <class T>
int64_t argmax(const void *data, int64_t count) {
    using Value = RealOf<T>;
    using V = Vec<Value>;
    constexpr int64_t kStep = kLanes<Value>, kBlock = 16 * kStep;
    const T *x = static_cast<const T *>(data);
    const auto value_at = [=](int64_t i) -> Value {
        if constexpr (kIsHalf<T>)
            return widen(x[i]);
        else
            return x[i];
    };

    Value best = value_at(0);
    int64_t best_at = 0, at = 0;
    const auto scan = [&](int64_t length) INFINIOP_INLINE_LAMBDA {
        V greatest = load(x + at), sum = greatest;
        INFINIOP_UNROLL_BY(16)
        for (int64_t i = kStep; i < length; i += kStep) {
            greatest = max(greatest, load(x + at + i));
            if constexpr (!std::is_integral_v<T>) sum += load(x + at + i);
        }
        // The sum carries a NaN along, though inf - inf makes one too.
        if (any(sum != sum))
            for (int64_t i = at; i < at + length; ++i)
                if (value_at(i) != value_at(i)) {
                    best_at = i;
                    return false;
                }
        // Without a branch, which early in a row would be a toss-up.
        const Value top = reduce_max(greatest);
        best_at = top > best ? at : best_at;
        best = max(top, best);
        at += length;
        return true;
    };
    while (at + kBlock <= count)
        if (!scan(kBlock)) return best_at;
    if (count - at >= kStep && !scan((count - at) / kStep * kStep)) return best_at;
    for (; at < count; ++at) {
        if (value_at(at) != value_at(at)) return at;
        if (value_at(at) > best) {
            best = value_at(at);
            best_at = at;
        }
    }

    while (best_at + kStep <= count && !any(load(x + best_at) == best))
        best_at += kStep;
    // The caller may have overwritten the best value by now.
    while (best_at < count && value_at(best_at) != best)
        ++best_at;
    return min(best_at, count - 1);
}

template <class T>
int64_t count_equal(const void *first, const void *second, int64_t count) {
    using V = Vec<RealOf<T>>;
    constexpr int64_t kStep = kLanes<RealOf<T>>, kRun = 120 * kStep; // an 8-bit lane counts to 127
    const T *a = static_cast<const T *>(first), *b = static_cast<const T *>(second);
    int64_t total = 0;
    for (int64_t at = 0; at < count;) {
        MaskOf<V> equal{};
        const int64_t end = min(at + kRun, count);
        INFINIOP_UNROLL_BY(4)
        for (; at + kStep <= end; at += kStep)
            equal -= load(a + at) == load(b + at);
        if (const ShortSpan span = {at, end - at}; span.count > 0)
            equal -= span.keep(span.of(a) == span.of(b));
        at = end;
        for (int lane = 0; lane < kStep; ++lane)
            total += equal[lane];
    }
    return total;
}

template <class T>
double sum(const void *data, int64_t count) {
    const T *x = static_cast<const T *>(data);
    return accumulate<RealOf<T>, 1>(count, [=](auto span, auto *sums) { sums[0] += span.of(x); })
        .values[0];
}

template <class T>
void add_rows(double *sums, const void *const *rows, int row_count, int64_t count) {
    constexpr int64_t kStep = kLanes<RealOf<T>>;
    const T *from[kRowsAtOnce] = {};
    for (int row = 0; row < row_count; ++row)
        from[row] = static_cast<const T *>(rows[row]);
    const auto add = [&](auto span, int how_many) INFINIOP_INLINE_LAMBDA {
        auto v = span.of(from[0]);
        INFINIOP_UNROLL_BY(8)
        for (int row = 1; row < how_many; ++row)
            v += span.of(from[row]);
        double *to = sums + span.at;
        if constexpr (std::is_same_v<T, double>) {
            store(to, load(to) + v);
        } else {
            const Wide wide = to_double(v);
            store(to, load(to) + wide.low);
            store(to + kLanes<double>, load(to + kLanes<double>) + wide.high);
        }
    };
    int64_t at = 0;
    for (; row_count == kRowsAtOnce && at + kStep <= count; at += kStep)
        add(WholeSpan{at}, kRowsAtOnce);
    for (; at + kStep <= count; at += kStep)
        add(WholeSpan{at}, row_count);
    if (at < count) add(ShortSpan{at, count - at}, row_count);
}

int exceeding(int32_t *found, const float *x, int count, float sign, float bound) {
    constexpr int kStep = kLanes<float>;
    int length = 0, at = 0;
    const auto list = [&](int first, int end) {
        for (int i = first; i < end; ++i) {
            found[length] = i;
            length += !(sign * x[i] <= bound);
        }
    };
    const auto within = [=](int first) { return sign * load(x + first) <= bound; };
    for (; at + 4 * kStep <= count; at += 4 * kStep) {
        if (!any(~(within(at) & within(at + kStep) & within(at + 2 * kStep) &
                   within(at + 3 * kStep))))
            continue;
        for (int first = at; first < at + 4 * kStep; first += kStep)
            if (any(~within(first))) list(first, first + kStep);
    }
    list(at, count);
    return length;
}

// The values become integers in their order. Each pass takes the first of the greatest, and puts
// the least integer in its place, which no value has.
void best_few(uint64_t *indices, int k, const float *x, int count, bool largest) {
    using Ranks = Vec<int32_t>;
    constexpr int kStep = kLanes<float>;
    constexpr int32_t kTaken = INT32_MIN;
    alignas(64) int32_t ranks[kShortRow];
    for_spans<float>(count, [&](auto span) INFINIOP_INLINE_LAMBDA {
        const Vec<float> value = span.of(x);
        const Ranks size = Ranks(value) & INT32_MAX, rank = value != value ? splat(INT32_MAX)
                                                            : value < 0    ? -size
                                                                           : size;
        store(ranks + span.at, span.keep(largest ? rank : -rank, splat(kTaken)));
    });
    for (int i = 0; i < k; ++i) {
        // Each lane keeps its greatest, and where it first met that.
        Ranks top = load(ranks), found = {};
        for (int at = kStep; at < count; at += kStep) {
            const Ranks rank = load(ranks + at);
            found = rank > top ? splat(at) : found;
            top = max(rank, top);
        }
        const Ranks places = found + lane_indices<Ranks>();
        const int best = -reduce_max(top == reduce_max(top) ? -places : splat(kTaken));
        indices[i] = best;
        // A whole vector, since the next pass would stall on loading one that was partly stored.
        const int first = best / kStep * kStep;
        store(ranks + first,
              lane_indices<Ranks>() == best - first ? splat(kTaken) : load(ranks + first));
    }
}

} // namespace

const ReduceKernels reduce_kernels = {
    [](infiniDtype_t dtype) {
        return for_number(dtype,
                          [](auto tag) -> ArgmaxFn { return argmax<TypeOf<decltype(tag)>>; });
    },
    [](infiniDtype_t dtype) {
        return for_number(dtype, [](auto tag) -> CountEqualFn {
            return count_equal<TypeOf<Wrapping<TypeOf<decltype(tag)>>>>;
        });
    },
    [](infiniDtype_t dtype) {
        return for_float(dtype, [](auto tag) -> SumFn { return sum<TypeOf<decltype(tag)>>; });
    },
    [](infiniDtype_t dtype) {
        return for_float(dtype,
                         [](auto tag) -> AddRowsFn { return add_rows<TypeOf<decltype(tag)>>; });
    },
    exceeding,
    best_few,
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
