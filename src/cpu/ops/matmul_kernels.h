// The vector loops of matrix products and of the quantized formats, for each instruction set.
#pragma once

#include "cpu/machine/isa.h"

#include <infiniop/limits.h>

namespace infiniop::cpu {

// Kernels go along K in chunks of this many: the longest block, and 1 KiB of F32.
constexpr int kChunk = 256;
// The GEMM kernels take this many rows of weights at a time.
constexpr int kStripRows = 12;
constexpr int kSpareSums = 8;
constexpr int kMostLanes = 16; // of floats, in any instruction set
constexpr int kPackedRows = INFINIOP_PACKED_ROWS;

struct Weights {
    // Kernels take several rows at once, and repeat the last where they run out.
    [[gnu::always_inline]] const std::byte *row(int64_t index) const {
        return data + (index < rows ? index : rows - 1) * row_step;
    }

    const std::byte *data;
    int64_t row_step, column_step; // in bytes; quantized rows are dense
    int64_t rows, depth;
};

// Sets sums[i * sums_step + row], for the `count` rows of x at x + i * x_step. It may overwrite up
// to kSpareSums more after each, but not for Layout::kColumns.
using GemvFn = void (*)(float *sums, int64_t sums_step, Weights w, const std::byte *x,
                        int64_t x_step, int count);

// GEMV, for a few rows of x: a dot product with each row of the weights, read where they are.
struct GemvKernel {
    // What a row of x takes for each chunk once it is rounded; 0 if it is used as F32.
    int64_t chunk_bytes;
    void (*round)(std::byte *out, const float *x, int64_t depth);
    GemvFn multiply;
};

// GEMM, for many rows: x is packed into panels, with a row in each lane. A strip of weights is
// decoded once, and broadcast against every panel.
struct GemmKernel {
    int lanes;
    int64_t panel_bytes; // for one chunk
    // Packs up to `lanes` rows, `x_step` floats apart. A panel's chunks lie `chunk_step` bytes
    // apart.
    void (*pack)(std::byte *out, int64_t chunk_step, const float *x, int64_t x_step, int rows,
                 int64_t depth);
    // `packed` is [chunk][panel], each [k][lane] if x is F32 and not rounded; `sums` becomes
    // [strip][panel][row of the strip][lane].
    void (*multiply)(float *sums, Weights w, const std::byte *packed, int panels);
    // Sets out[lane * out_step + row] from one panel's sums, with `rows` rounded up to whole
    // strips.
    void (*read_panel)(float *out, int64_t out_step, const float *sums, int panels, int panel,
                       int64_t rows);
};

// Which way the weights are dense, if any.
enum class Layout { kRows, kColumns, kNeither };

// What decides the kernel. x always arrives as F32; this is the type that it came from.
struct Factors {
    infiniDtype_t w, x;
    Layout layout;
    bool round_x = false;
};

struct MatMulKernels {
    GemvKernel (*gemv)(Factors factors); // not for kNeither
    GemmKernel (*gemm)(Factors factors);
};
INFINIOP_PER_ISA(MatMulKernels, matmul_kernels)

// Moves a tile, of kPackedRows rows of `blocks` blocks. The plain rows lie `row_step` bytes apart.
using RepackFn = void (*)(std::byte *to, const std::byte *from, int64_t row_step, int64_t blocks);
struct Repacking {
    RepackFn pack, unpack;
};

struct PackedKernels {
    // Its `multiply` takes whole tiles, and any number of rows of x. It writes no spare sums.
    // `fast` allows the rounding of INFINIOP_ACTIVATIONS_Q8_FAST.
    GemvKernel (*product)(infiniDtype_t dtype, bool fast);
    Repacking (*repacking)(infiniDtype_t dtype);
};
INFINIOP_PER_ISA(PackedKernels, packed_kernels)

// `count` is whole blocks. Quantizing returns how many values it did: it stops at a block that the
// format cannot hold.
using QuantizeFn = int64_t (*)(std::byte *out, const float *x, int64_t count);
using DequantizeFn = void (*)(float *out, const std::byte *blocks, int64_t count);

struct FormatKernels {
    QuantizeFn (*quantize)(infiniDtype_t dtype);
    DequantizeFn (*dequantize)(infiniDtype_t dtype);
};
INFINIOP_PER_ISA(FormatKernels, format_kernels)

} // namespace infiniop::cpu
