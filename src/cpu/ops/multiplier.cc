#include "cpu/ops/multiplier.h"

#include <cstring>

namespace infiniop::cpu {
namespace {

// Rows of w in one task. Enough to pay for loading a band of x; their sums stay in the L2 cache.
constexpr int64_t kMaxBlockRows = 20 * kStripRows;

Factors factors_of(const Product &product) {
    Layout layout = product.dense_columns() ? Layout::kColumns : Layout::kNeither;
    if (product.w.dense_rows()) layout = Layout::kRows;
    return {product.w.dtype, product.x.dtype, layout, product.rounds_x()};
}

// Packed weights go two tiles at a time. Dense columns are read in whole vectors.
int rows_at_once(const Product &product) {
    if (product.w.packed()) return 2 * kPackedRows;
    return factors_of(product).layout == Layout::kColumns ? 4 * kStripRows : kStripRows;
}

Team team_of(const CpuBackend &backend, const Product &product, Multiplier::Load load) {
    // Each row of x costs about as much as streaming half a byte for each weight.
    const double bytes = (load.matrices + load.rows / 2.0) * product.m() * product.k();
    const double tasks = (double(load.matrices) + load.rows / Multiplier::kBandRows) *
                         divide_up(product.m(), kStripRows);
    return backend.team_for(int64_t(std::min<double>(tasks, INT32_MAX)), bytes);
}

} // namespace

Multiplier::Multiplier(const CpuBackend &backend, WorkspaceLayout &workspace,
                       const Product &product, const Tensor &x, Load load)
    : m_(product.m()), k_(product.k()), chunks_(divide_up(k_, kChunk)),
      w_row_step_(product.w.storage().step(2)), w_column_step_(product.w.storage().step(3)),
      x_step_(x.step(2)), y_row_step_(product.y.step(2)), y_column_step_(product.y.step(3)),
      few_rows_(product.few_rows()), grain_(rows_at_once(product)), packed_(product.w.packed()),
      sums_fit_y_(packed_ && product.y.dtype == INFINI_DTYPE_F32 && product.y.dense_rows()),
      read_y_(backend.isa(), INFINI_DTYPE_F32, product.y.dtype),
      write_y_(backend.isa(), product.y.dtype, INFINI_DTYPE_F32),
      team_(team_of(backend, product, load)) {
    const int64_t most_rows = load.listed ? load.rows : product.n();
    // Equal shares all take one kernel, even in a short last band.
    if (!load.listed && !takes_gemv(most_rows)) few_rows_ = 0;
    const MatMulKernels &kernels = matmul_kernels(backend.isa());
    if (packed_)
        gemv_ = packed_kernels(backend.isa())
                    .product(product.w.dtype, product.activations == INFINIOP_ACTIVATIONS_Q8_FAST);
    else if (few_rows_ > 0)
        gemv_ = kernels.gemv(factors_of(product));
    if (!takes_gemv(most_rows)) gemm_ = kernels.gemm(factors_of(product));
    const int length = load.listed ? kBandRows : band_length(most_rows);
    longest_band_ = int(std::min<int64_t>(most_rows, length));

    // Layouts of their own refuse sizes that would overflow.
    WorkspaceLayout for_gemv, for_gemm, for_scratch;
    if (gemv_.round)
        gemv_row_bytes_ = chunks_ * gemv_.chunk_bytes;
    else if (load.listed)
        gemv_row_bytes_ = aligned(k_ * sizeof(float));
    for_gemv.reserve(std::min<int64_t>(longest_band_, few_rows_), gemv_row_bytes_);
    const int64_t block_rows = std::min(divide_up(m_, grain_) * grain_, kMaxBlockRows);
    if (gemm_.lanes) {
        const int panels = pieces_of(longest_band_);
        for_gemm.reserve(panels * chunks_, gemm_.panel_bytes);
        for_scratch.reserve(std::max(panels * (block_rows + kSpareSums), load.listed ? k_ : 0),
                            gemm_.lanes * sizeof(float));
    } else if (packed_ ? load.listed || !sums_fit_y_ : longest_band_ > Product::kFewRows) {
        for_scratch.reserve(longest_band_ * (block_rows + kSpareSums), sizeof(float));
    }
    buffer_bytes_ = std::max(for_gemv.size(), for_gemm.size());
    scratch_bytes_ = for_scratch.size();

    // Working together pays only if threads would otherwise repeat much of each other's work.
    constexpr double kCheapValues = 16 << 10;
    const int64_t bands = load.listed ? team_.size() : load.matrices * divide_up(most_rows, length);
    const bool costly = pieces_of(longest_band_) > 1 && double(longest_band_) * k_ > kCheapValues;
    readying_ = costly && bands < team_.size() ? kTogether : kApart;
    if (buffer_bytes_ == 0) readying_ = kNever;
    buffers_at_ = workspace.reserve(readying_ == kTogether ? bands : team_.size(), buffer_bytes_);
    scratch_at_ = workspace.reserve(team_.size(), scratch_bytes_);
    held_at_ = workspace.reserve(readying_ == kApart ? team_.size() : 0, kLineBytes);
}

int Multiplier::band_length(int64_t rows) const {
    if (rows <= kBandRows) return kBandRows;
    // Of even size, in whole pairs of panels or whole passes of the packed kernel.
    const int grain = gemm_.lanes ? 2 * gemm_.lanes : 4;
    return int(divide_up(divide_up(rows, divide_up(rows, kBandRows)), grain) * grain);
}

// Blocks of even size, and enough of them that the threads finish together.
int64_t Multiplier::block_length(int64_t bands) const {
    const int64_t grains = divide_up(m_, grain_), wanted = divide_up(team_.ranges(), bands);
    const int64_t blocks = divide_up(divide_up(grains, kMaxBlockRows / grain_), wanted) * wanted;
    return divide_up(grains, blocks) * grain_;
}

Multiplier::Row Multiplier::row_of(const Band &band, int row) const {
    if (band.list) return band.list[row];
    return {band.first.x + row * x_step_, band.first.y + row * y_row_step_};
}

void Multiplier::ready_piece(std::byte *buffer, const Band &band, int piece, float *scratch) const {
    if (!band.w || k_ == 0 || piece >= pieces_of(band.count)) return;
    const auto x_of = [&](int row) { return reinterpret_cast<const float *>(row_of(band, row).x); };
    if (takes_gemv(band.count)) {
        std::byte *out = buffer + piece * gemv_row_bytes_;
        if (gemv_.round)
            gemv_.round(out, x_of(piece), k_);
        else if (band.list)
            std::memcpy(out, x_of(piece), k_ * sizeof(float));
        return;
    }
    const int first = piece * gemm_.lanes, rows = std::min(gemm_.lanes, band.count - first);
    for (int row = 0; band.list && row < rows; ++row)
        std::memcpy(scratch + row * k_, x_of(first + row), k_ * sizeof(float));
    gemm_.pack(buffer + piece * gemm_.panel_bytes, pieces_of(band.count) * gemm_.panel_bytes,
               band.list ? scratch : x_of(first), band.list ? k_ : x_step_ / int64_t(sizeof(float)),
               rows, k_);
}

void Multiplier::multiply(const Band &band, const std::byte *x, Columns block, Scaling scaling,
                          float *scratch) const {
    constexpr int64_t kSumsStep = kMaxBlockRows + kSpareSums;
    alignas(64) float sums[kMostLanes * kSumsStep];
    if (!band.w || k_ == 0) {
        for (int row = 0; row < band.count; ++row) {
            std::fill_n(sums, block.count, 0.0f);
            finish(row_of(band, row), block, sums, scaling);
        }
        return;
    }
    const Weights w = {band.w + block.first * w_row_step_, w_row_step_, w_column_step_, block.count,
                       k_};
    if (sums_fit_y_ && (!band.list || band.count == 1)) {
        // Only Gemm scales its results, and it takes no packed weights.
        gemv_.multiply(reinterpret_cast<float *>(row_of(band, 0).y) + block.first,
                       y_row_step_ / int64_t(sizeof(float)), w, x, gemv_row_bytes_, band.count);
        return;
    }
    if (takes_gemv(band.count)) {
        float *out = packed_ || band.count > Product::kFewRows ? scratch : sums;
        const int64_t step = block.count + kSpareSums;
        if (readying_ == kNever)
            gemv_.multiply(out, step, w, band.first.x, x_step_, band.count);
        else
            gemv_.multiply(out, step, w, x, gemv_row_bytes_, band.count);
        for (int row = 0; row < band.count; ++row)
            finish(row_of(band, row), block, out + row * step, scaling);
        return;
    }
    const int panels = pieces_of(band.count);
    gemm_.multiply(scratch, w, x, panels);
    for (int row = 0; row < band.count; ++row) {
        const int lane = row % gemm_.lanes;
        if (lane == 0)
            gemm_.read_panel(sums, kSumsStep, scratch, panels, row / gemm_.lanes, block.count);
        finish(row_of(band, row), block, sums + lane * kSumsStep, scaling);
    }
}

// One row of x against one block of w. It may change `sums`.
void Multiplier::finish(Row row, Columns block, float *sums, Scaling scaling) const {
    const StridedPointer out = {row.y + block.first * y_column_step_, y_column_step_};
    if (scaling.beta != 0) {
        static_assert(kMaxBlockRows <= Block::kLength);
        Block block_of_y;
        const auto *old = static_cast<const float *>(read_y_.dense(out, block.count, block_of_y));
        for (int64_t i = 0; i < block.count; ++i)
            sums[i] = scaling.alpha * sums[i] + scaling.beta * old[i];
    } else if (scaling.alpha != 1) {
        for (int64_t i = 0; i < block.count; ++i)
            sums[i] *= scaling.alpha;
    }
    write_y_(out, {pointers(sums)[0], sizeof(float)}, block.count);
}

} // namespace infiniop::cpu
