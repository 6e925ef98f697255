// GEMV for dense rows of float weights, and any number of rows of x.
//
// Memory delivers a few long streams much faster than one, or than many short ones. So the weights
// are cut into runs of rows, and the kernel goes along them all at once, a set of rows at a time.
#pragma once

#include "cpu/simd/matmul/gemv.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

constexpr int kStreams = 4;

// Where the first stream is prefetched. The others keep level with it.
struct StreamsAhead {
    INFINIOP_INLINE void advance(int64_t bytes) {
        INFINIOP_UNROLL
        for (int stream = 0; stream < kStreams; ++stream)
            __builtin_prefetch(reinterpret_cast<const void *>(at + stream * stream_step), 0, 2);
        at += bytes;
        if (__builtin_expect(at < end, 1)) return;
        at += gap;
        end += row_step;
    }

    uintptr_t at, end; // of the row; rows without gaps count as one
    int64_t stream_step, row_step, gap;
};

// Rows from each stream in turn, which stay in the cache while every pass of x goes over them.
struct RowSet {
    static constexpr int kRows = 12; // whole tiles, of 3 or of 4

    int64_t index[kRows];
    const std::byte *data[kRows];
    int count;
};

// kCount rows of x against a set. It is one of `passes`, which share the prefetching of the next.
template <int kCount, class T>
[[gnu::noinline]] void float_pass(float *sums, int64_t sums_step, const RowSet &set, int64_t depth,
                                  const std::byte *x, int64_t x_step, StreamsAhead &shared,
                                  int passes) {
    constexpr int kRows = kTileWeights<kCount>;
    const int pace = (kRows * 64 / kStreams - 1) / passes + 1;
    StreamsAhead ahead = shared;
    for (int first = 0; first < set.count; first += kRows) {
        float dots[kCount][4];
        float_dots<kRows, kCount, T>(
            dots[0], 4, [&](int r) { return set.data[first + r]; }, depth, x, x_step,
            [&]() INFINIOP_INLINE_LAMBDA { ahead.advance(pace); });
        over_tile<kRows, kCount>([&](int r, int i) INFINIOP_INLINE_LAMBDA {
            sums[i * sums_step + set.index[first + r]] = dots[i][r];
        });
    }
    shared = ahead;
}

template <class T>
void float_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                int count) {
    constexpr int kEach = RowSet::kRows / kStreams;
    const int passes = int(passes_for(count));
    const int64_t row_bytes = w.depth * sizeof(T), stream_rows = (w.rows + kStreams - 1) / kStreams;
    // One pass reads the streams as they come, though tiles of 3 leave them up to a row apart.
    // Several need the whole of a set at the start.
    const bool dense = w.row_step == row_bytes;
    const int64_t lead =
        passes > 1 || !dense ? kEach * w.row_step : kPrefetchBytes + (count < 4 ? 0 : row_bytes);
    for (int64_t first = 0; first < stream_rows; first += kEach) {
        RowSet set;
        set.count = int(min<int64_t>(stream_rows - first, kEach) * kStreams);
        INFINIOP_UNROLL
        for (int i = 0; i < RowSet::kRows; ++i) {
            set.index[i] = min(i % kStreams * stream_rows + first + i / kStreams, w.rows - 1);
            set.data[i] = w.data + set.index[i] * w.row_step;
        }
        const uintptr_t next = uintptr_t(set.data[0]) + lead;
        StreamsAhead ahead = {next, dense ? UINTPTR_MAX : next + row_bytes,
                              stream_rows * w.row_step, w.row_step, w.row_step - row_bytes};
        for_passes(count, [&](auto n, int64_t done) {
            float_pass<decltype(n)::value, T>(sums + done * sums_step, sums_step, set, w.depth,
                                              x + done * x_step, x_step, ahead, passes);
        });
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
