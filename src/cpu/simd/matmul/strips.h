// The matrix-matrix loop. Only x is transposed, once, into panels with a row in each lane. Weights
// are broadcast, so a strip of them needs decoding but no transposing, and no packed copy is kept.
//
// A Scheme is one kind of arithmetic:
//   Panel, Strip                     a chunk of kLanes rows of x, and of kStripRows of weights
//   pack(panel, x, x_step, rows, length)
//   tile<kRows, kPanels>(sums, strip, first_row, panels, length)
// and a Decoder reads one kind of weights into a Scheme's strip:
//   bytes_before(w, column), decode(strip, row, data, column_step, length)
#pragma once

#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The sums of a strip against a panel.
using StripSums = Vec<float>[kStripRows];

// Against two panels, a tile's sums take three quarters of the registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kTileRows = kStripRows;
#else
constexpr int kTileRows = kStripRows / 2;
#endif

// Puts the 32-bit words of one row of x into its lane of some vectors.
template <class V>
INFINIOP_INLINE void fill_lane(V *vectors, int lane, const void *words, int count) {
    INFINIOP_UNROLL
    for (int i = 0; i < count; ++i)
        __builtin_memcpy(reinterpret_cast<std::byte *>(vectors + i) + 4 * lane,
                         static_cast<const std::byte *>(words) + 4 * i, 4);
}

template <class Scheme>
void pack_panel(std::byte *out, int64_t chunk_step, const float *x, int64_t x_step, int rows,
                int64_t depth) {
    for (int64_t first = 0; first < depth; first += kChunk, out += chunk_step) {
        auto &panel = *reinterpret_cast<typename Scheme::Panel *>(out);
        if (rows < kLanes<float>) __builtin_memset(out, 0, sizeof panel);
        for (int row = 0; row < rows; ++row)
            Scheme::pack(panel, row, x + row * x_step + first,
                         int(min<int64_t>(kChunk, depth - first)));
    }
}

// Asks for the weights that are decoded next, a few lines with each tile, while the tiles compute.
class StripPrefetcher {
public:
    StripPrefetcher(const std::byte *corner, int64_t row_step, int64_t row_bytes)
        : row_(uintptr_t(corner)), row_step_(row_step), row_bytes_(row_bytes) {}

    INFINIOP_INLINE void rows(int count) {
        for (; count > 0 && left_ > 0; --count, --left_, row_ += row_step_)
            for (int64_t at = 0; at < row_bytes_; at += 64)
                __builtin_prefetch(reinterpret_cast<const void *>(row_ + at), 0, 2);
    }

private:
    uintptr_t row_;
    int64_t row_step_, row_bytes_;
    int left_ = kStripRows;
};

template <class Scheme, class Decoder>
void multiply_strips(float *out, Weights w, const std::byte *packed, int panel_count) {
    using Panel = typename Scheme::Panel;
    // The part of x that every strip passes over stays in half of the smallest common L2 cache.
    constexpr int64_t kCacheBytes = 256 << 10;
    const int64_t span = max<int64_t>(kCacheBytes / (panel_count * sizeof(Panel)), 1) * kChunk;
    auto *all_sums = reinterpret_cast<StripSums *>(out);
    __builtin_memset(out, 0,
                     (w.rows + kStripRows - 1) / kStripRows * panel_count * sizeof(StripSums));
    const int rows_a_step = kStripRows / ((panel_count + 1) / 2) + 1;
    const int64_t chunk_bytes =
        min<int64_t>(Decoder::bytes_before(w, kChunk), kChunk * sizeof(float));

    typename Scheme::Strip strip;
    for (int64_t start = 0; start < w.depth; start += span) {
        const int64_t end = min(start + span, w.depth);
        for (int64_t first = 0; first < w.rows; first += kStripRows) {
            StripSums *sums = all_sums + first / kStripRows * panel_count;
            for (int64_t column = start; column < end; column += kChunk) {
                const int length = int(min<int64_t>(kChunk, end - column));
                const auto data = [&](int64_t row, int64_t at) {
                    return w.data + min(row, w.rows - 1) * w.row_step +
                           Decoder::bytes_before(w, at);
                };
                for (int row = 0; row < kStripRows; ++row)
                    Decoder::decode(strip, row, data(first + row, column), w.column_step, length);
                StripPrefetcher next(column + kChunk < end ? data(first, column + kChunk)
                                                           : data(first + kStripRows, start),
                                     w.row_step, chunk_bytes);

                const Panel *panels =
                    reinterpret_cast<const Panel *>(packed) + column / kChunk * panel_count;
                for (int panel = 0; panel < panel_count; panel += 2) {
                    next.rows(rows_a_step);
                    if (panel + 1 == panel_count) {
                        Scheme::template tile<kStripRows, 1>(sums + panel, strip, 0, panels + panel,
                                                             length);
                    } else {
                        for (int row = 0; row < kStripRows; row += kTileRows)
                            Scheme::template tile<kTileRows, 2>(sums + panel, strip, row,
                                                                panels + panel, length);
                    }
                }
            }
        }
    }
}

template <class Scheme, class Decoder>
constexpr MatMulKernel kStripKernel = {kLanes<float>, sizeof(typename Scheme::Panel),
                                       pack_panel<Scheme>, multiply_strips<Scheme, Decoder>};

// Calls body(row, panel) over a tile, unrolled so that its sums stay in registers.
template <int kRows, int kPanels, class Body>
INFINIOP_INLINE void over_tile(Body body) {
    INFINIOP_UNROLL
    for (int row = 0; row < kRows; ++row) {
        INFINIOP_UNROLL
        for (int panel = 0; panel < kPanels; ++panel)
            body(row, panel);
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
