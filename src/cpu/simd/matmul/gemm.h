// The GEMM loop. Only x is transposed, once, into panels with a row in each lane. Weights
// are broadcast, so a strip of them needs decoding but no transposing, and no packed copy is kept.
//
// A Scheme is one kind of arithmetic:
//   Panel, Strip                     a chunk of kLanes rows of x, and of kStripRows of weights
//   pack(panel, lane, x, length)
//   tile<kRows, kPanels>(sums, strip, first_row, panels, length, upcoming)
// and a Decoder reads one kind of weights into a Scheme's strip:
//   bytes_before(w, column), decode(strip, w, first_row, offset, length)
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

// A Scheme may specialize this, to pack its rows together.
template <class Scheme>
constexpr auto kPackPanel = pack_panel<Scheme>;

inline void read_panel(float *out, int64_t out_step, const float *sums, int panels, int panel,
                       int64_t rows) {
    for (int64_t first = 0; first < rows; first += kStripRows) {
        const float *strip = sums + (first * panels + panel * kStripRows) * kLanes<float>;
        INFINIOP_UNROLL
        for (int row = 0; row < kStripRows; row += 4) {
            Vec<float> square[4];
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                square[i] = load(strip + (row + i) * kLanes<float>);
            transpose_pieces(square);
            over_tile<kPieces, 4>([&](int piece, int i) INFINIOP_INLINE_LAMBDA {
                const auto four = piece_of(square[i], piece);
                __builtin_memcpy(out + (4 * piece + i) * out_step + first + row, &four,
                                 sizeof four);
            });
        }
    }
}

// The weights that are decoded next. Tiles ask for them a little at a time as they compute: all at
// once, the requests would fill the queue of misses and stall the arithmetic.
struct Upcoming {
    // The part of some rows that holds column `k` of the chunk.
    template <int kRows>
    INFINIOP_INLINE void prefetch(int first_row, int k) const {
        if (!corner) return;
        uintptr_t at = corner + first_row * row_step + unsigned(k * chunk_bytes) / kChunk;
        INFINIOP_UNROLL
        for (int row = 0; row < kRows; ++row, at += row_step)
            __builtin_prefetch(reinterpret_cast<const void *>(at), 0, 2);
    }

    uintptr_t corner; // 0 for none
    int64_t row_step;
    int chunk_bytes;
};

template <class Format>
struct ChunkOffsets {
    static int64_t bytes_before(Weights, int64_t column) {
        return column / kChunk * Format::kChunkBytes;
    }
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
    const int chunk_bytes =
        w.column_step > 4 || w.column_step < 0 ? 0 : int(Decoder::bytes_before(w, kChunk));

    typename Scheme::Strip strip;
    for (int64_t start = 0; start < w.depth; start += span) {
        const int64_t end = min(start + span, w.depth);
        for (int64_t first = 0; first < w.rows; first += kStripRows) {
            const int rows = int(min<int64_t>(kStripRows, w.rows - first));
            StripSums *sums = all_sums + first / kStripRows * panel_count;
            for (int64_t column = start; column < end; column += kChunk) {
                const int length = int(min<int64_t>(kChunk, end - column));
                Decoder::decode(strip, w, first, Decoder::bytes_before(w, column), length);
                const std::byte *next =
                    column + kChunk < end
                        ? w.row(first) + Decoder::bytes_before(w, column + kChunk)
                        : w.row(first + kStripRows) + Decoder::bytes_before(w, start);
                Upcoming upcoming = {chunk_bytes ? uintptr_t(next) : 0, w.row_step, chunk_bytes};

                const Panel *panels =
                    reinterpret_cast<const Panel *>(packed) + column / kChunk * panel_count;
                int panel = 0;
                for (; panel + 2 <= panel_count; panel += 2) {
                    for (int row = 0; row < rows; row += kTileRows)
                        Scheme::template tile<kTileRows, 2>(sums + panel, strip, row,
                                                            panels + panel, length, upcoming);
                    upcoming.corner = 0; // the first pair has asked for it all
                }
                if (panel < panel_count)
                    Scheme::template tile<kStripRows, 1>(sums + panel, strip, 0, panels + panel,
                                                         length, upcoming);
            }
        }
    }
}

template <class Scheme, class Decoder>
constexpr GemmKernel kGemmKernel = {kLanes<float>, sizeof(typename Scheme::Panel),
                                    kPackPanel<Scheme>, multiply_strips<Scheme, Decoder>,
                                    read_panel};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
