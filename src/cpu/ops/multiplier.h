// The driver of every matrix product. A run is a list of bands, each some rows of x that meet one
// matrix, and a task is a band against a block of that matrix's rows. Threads never split K, so
// every sum has one order.
#pragma once

#include "cpu/layout/staging.h"
#include "cpu/ops/matmul_kernels.h"
#include "ops/matmul.h"

namespace infiniop::cpu {

class Multiplier {
public:
    // The most rows that share one pass over the weights. Their sums for a strip fit in the L1.
    static constexpr int kBandRows = 128;

    // A row of x in F32, and its row of y.
    struct Row {
        const std::byte *x;
        std::byte *y;
    };

    struct Band {
        const std::byte *w; // null for a matrix of zeros
        int count;
        // The rows are listed, or else they follow `first` at the strides of the product's axis 2.
        const Row *list;
        Row first;
    };

    // y = alpha * product + beta * y
    struct Scaling {
        float alpha = 1, beta = 0;
    };

    // What the runs will bring, as far as that is known beforehand.
    struct Load {
        int64_t matrices; // the most that a run uses
        int64_t rows;     // of x, for all of them together
        bool listed;      // if not, each matrix has an equal share of the rows
    };

    // `x` is the layout in which the product's x will be passed.
    Multiplier(const CpuBackend &backend, WorkspaceLayout &workspace, const Product &product,
               const Tensor &x, Load load);

    // How many of a matrix's `rows` rows of x go into each band but the last.
    int band_length(int64_t rows) const;

    // Multiplies band_at(0) to band_at(bands - 1).
    template <class BandAt>
    void operator()(int64_t bands, const BandAt &band_at, Scaling scaling, Launch launch) const {
        if (readying_ == kTogether) {
            const int pieces = pieces_of(longest_band_);
            team_.for_ranges(bands * pieces, [&](int64_t begin, int64_t end, int member) {
                for (int64_t task = begin; task < end; ++task)
                    ready_piece(buffer(task / pieces, launch), band_at(task / pieces),
                                int(task % pieces), scratch(member, launch));
            });
        } else if (readying_ == kApart) {
            for (int member = 0; member < team_.size(); ++member)
                band_held_by(member, launch) = -1;
        }
        const int64_t block_rows = block_length(bands), blocks = divide_up(m_, block_rows);
        team_.for_each(bands * blocks, [&](int64_t task, int member) {
            const int64_t index = task / blocks, first = task % blocks * block_rows;
            const Band band = band_at(index);
            float *own = scratch(member, launch);
            std::byte *x = buffer(readying_ == kApart ? member : index, launch);
            if (readying_ == kApart && std::exchange(band_held_by(member, launch), index) != index)
                for (int piece = 0; piece < pieces_of(band.count); ++piece)
                    ready_piece(x, band, piece, own);
            multiply(band, x, {first, std::min(block_rows, m_ - first)}, scaling, own);
        });
    }

private:
    // How bands of x get into buffers, in the form that a kernel reads.
    enum Readying {
        kNever,    // they are read where they lie
        kTogether, // each has a buffer, and the team fills them all first
        kApart     // each thread has a buffer, which saves a wait and stays in its own cache
    };

    // Rows of w, and so columns of y.
    struct Columns {
        int64_t first, count;
    };

    std::byte *buffer(int64_t index, Launch launch) const {
        return launch.workspace + buffers_at_ + index * buffer_bytes_;
    }
    // A thread's room for the sums of a task, or for gathering the rows of a panel.
    float *scratch(int member, Launch launch) const {
        return reinterpret_cast<float *>(launch.workspace + scratch_at_ + member * scratch_bytes_);
    }
    int64_t &band_held_by(int member, Launch launch) const {
        return *reinterpret_cast<int64_t *>(launch.workspace + held_at_ + member * kLineBytes);
    }
    static constexpr size_t kLineBytes = 64;

    Row row_of(const Band &band, int row) const;
    int64_t block_length(int64_t bands) const;
    bool takes_gemv(int64_t rows) const { return rows <= few_rows_; }

    // Before a kernel can read a band of x, it is rounded or gathered a row at a time, or packed a
    // panel at a time.
    int pieces_of(int rows) const {
        return takes_gemv(rows) ? rows : int(divide_up(rows, gemm_.lanes));
    }
    void ready_piece(std::byte *buffer, const Band &band, int piece, float *scratch) const;

    void multiply(const Band &band, const std::byte *x, Columns block, Scaling scaling,
                  float *scratch) const;
    void finish(Row row, Columns block, float *sums, Scaling scaling) const;

    int64_t m_, k_, chunks_;
    int64_t w_row_step_, w_column_step_, x_step_, y_row_step_, y_column_step_;
    int64_t few_rows_; // longer bands take gemm_, and the others gemv_
    int grain_;        // of a block's rows
    bool packed_;
    bool sums_fit_y_; // whether the packed kernel can write straight into y
    GemvKernel gemv_{};
    GemmKernel gemm_{};
    int64_t gemv_row_bytes_ = 0; // in a buffer; 0 if x is read where it lies
    Transfer read_y_, write_y_;
    Team team_;

    int longest_band_;
    Readying readying_;
    size_t buffers_at_, buffer_bytes_, scratch_at_, scratch_bytes_, held_at_;
};

} // namespace infiniop::cpu
