// Two phases, each spread over the team: ready x for the kernel, then multiply blocks of weights.
// Threads split the rows of w and of x but never K, so every sum has one order.
#include "ops/matmul.h"

#include "cpu/layout/staging.h"
#include "cpu/ops/matmul_kernels.h"

namespace infiniop::cpu {
namespace {

struct Scaling {
    float alpha = 1, beta = 0;
};

// Rows of w in one task. Enough to pay for loading a block of x; their sums stay in the L2 cache.
constexpr int64_t kMaxBlockRows = 20 * kStripRows;

// What GEMV and GEMM share: the operands' addresses, the blocks of w, and the way out to y.
class Multiplication {
protected:
    Multiplication(const CpuBackend &backend, const Product &product)
        : product_(product), w_(product.w.storage()),
          x_(backend, workspace_, product.x, Staged::kDenseRows, INFINI_DTYPE_F32),
          team_(backend.team_for(product.batches() * divide_up(product.m(), kStripRows), cost())),
          read_y_(backend.isa(), INFINI_DTYPE_F32, product.y.dtype),
          write_y_(backend.isa(), product.y.dtype, INFINI_DTYPE_F32) {
        // Blocks of even size, and enough of them that the threads finish together.
        const int64_t grain = rows_at_once(),
                      grains = std::max<int64_t>(divide_up(product.m(), grain), 1);
        const int64_t wanted = divide_up(team_.ranges(), std::max<int64_t>(product.batches(), 1));
        const int64_t blocks = divide_up(divide_up(grains, kMaxBlockRows / grain), wanted) * wanted;
        block_rows_ = divide_up(grains, blocks) * grain;
        blocks_ = divide_up(product.m(), block_rows_);
    }

    const float *row_of_x(const void *x, int64_t batch, int64_t row) const {
        return reinterpret_cast<const float *>(pointers(x)[0] + offset(x_.layout(), batch) +
                                               row * x_.layout().step(2));
    }

    Weights block_of_w(const void *w, int64_t batch, int64_t block) const {
        const int64_t first = block * block_rows_;
        return {pointers(w)[0] + offset(w_, batch) + first * w_.step(2), w_.step(2), w_.step(3),
                std::min(block_rows_, product_.m() - first), product_.k()};
    }

    StridedPointer part_of_y(void *y, int64_t batch, int64_t row, int64_t block) const {
        const Tensor &layout = product_.y;
        return {pointers(y)[0] + offset(layout, batch) + row * layout.step(2) +
                    block * block_rows_ * layout.step(3),
                layout.step(3)};
    }

    // One row of x against one block of w. It may change `sums`.
    void finish(void *y, int64_t batch, int64_t row, int64_t block, float *sums,
                Scaling scaling) const {
        const int64_t count = std::min(block_rows_, product_.m() - block * block_rows_);
        const StridedPointer out = part_of_y(y, batch, row, block);
        if (scaling.beta != 0) {
            static_assert(kMaxBlockRows <= Block::kLength);
            Block block_of_y;
            const auto *old = static_cast<const float *>(read_y_.dense(out, count, block_of_y));
            for (int64_t i = 0; i < count; ++i)
                sums[i] = scaling.alpha * sums[i] + scaling.beta * old[i];
        } else if (scaling.alpha != 1) {
            for (int64_t i = 0; i < count; ++i)
                sums[i] *= scaling.alpha;
        }
        write_y_(out, {pointers(sums)[0], sizeof(float)}, count);
    }

    Factors factors() const {
        Layout layout = product_.dense_columns() ? Layout::kColumns : Layout::kNeither;
        if (w_.dense_rows()) layout = Layout::kRows;
        return {product_.w.dtype, product_.x.dtype, layout, product_.rounds_x};
    }

    int64_t chunks() const { return divide_up(product_.k(), kChunk); }

    const Product &product_;
    Tensor w_;
    WorkspaceLayout workspace_;
    StagedInput x_;
    Team team_;
    int64_t block_rows_, blocks_;

private:
    // Packed weights go two tiles at a time. Dense columns are read in whole vectors.
    int64_t rows_at_once() const {
        if (product_.w.packed()) return 2 * kPackedRows;
        return factors().layout == Layout::kColumns ? 4 * kStripRows : kStripRows;
    }

    // Each further row of x costs about as much as streaming half a byte for each weight.
    double cost() const {
        return double(product_.batches()) * product_.m() * product_.k() * (1 + product_.n() / 2.0);
    }

    int64_t offset(const Tensor &tensor, int64_t batch) const {
        if (batch == 0) return 0;
        const Dims &all = product_.x.shape;
        return batch / all[1] / (all[0] / tensor.shape[0]) * tensor.step(0) +
               batch % all[1] / (all[1] / tensor.shape[1]) * tensor.step(1);
    }

    Transfer read_y_, write_y_;
};

// For kernels that take x row by row, which they may first want rounded.
class ByRows : protected Multiplication {
public:
    size_t workspace_bytes() const { return workspace_.size(); }

protected:
    ByRows(const CpuBackend &backend, const Product &product)
        : Multiplication(backend, product),
          kernel_(product.w.packed() ? packed_kernels(backend.isa()).product(product.w.dtype)
                                     : matmul_kernels(backend.isa()).gemv(factors())),
          row_bytes_(chunks() * kernel_.chunk_bytes),
          rounded_at_(workspace_.reserve(product.batches() * product.n(), row_bytes_)),
          rounders_(backend.team_for(product.batches() * product.n(), 16.0 * product.x.count)) {}

    // Returns what `multiply` takes for x.
    const void *ready(const void *given_x, Launch launch) const {
        const void *x = x_.read(given_x, launch);
        if (row_bytes_ == 0) return x;
        const int64_t n = product_.n();
        std::byte *rounded = launch.workspace + rounded_at_;
        rounders_.for_ranges(product_.batches() * n, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = begin; row < end; ++row)
                kernel_.round(rounded + row * row_bytes_, row_of_x(x, row / n, row % n),
                              product_.k());
        });
        return rounded;
    }

    // A block of weights against `count` rows of x, from `first`.
    void multiply(float *sums, int64_t sums_step, Weights w, const void *x, int64_t batch,
                  int64_t first, int count) const {
        kernel_.multiply(sums, sums_step, w,
                         row_bytes_ ? pointers(x)[0] + (batch * product_.n() + first) * row_bytes_
                                    : pointers(row_of_x(x, batch, first))[0],
                         row_bytes_ ? row_bytes_ : x_.layout().step(2), count);
    }

private:
    GemvKernel kernel_;
    int64_t row_bytes_;
    size_t rounded_at_;
    Team rounders_;
};

class Gemv : public ByRows {
public:
    Gemv(const CpuBackend &backend, const Product &product) : ByRows(backend, product) {}

    void operator()(void *y, const void *w, const void *given_x, Scaling scaling,
                    Launch launch) const {
        const void *x = ready(given_x, launch);
        const int n = int(product_.n());
        team_.for_ranges(product_.batches() * blocks_, [&](int64_t begin, int64_t end, int) {
            for (int64_t task = begin; task < end; ++task) {
                const int64_t batch = task / blocks_, block = task % blocks_;
                float sums[Product::kFewRows][kMaxBlockRows + kSpareSums];
                multiply(sums[0], std::size(sums[0]), block_of_w(w, batch, block), x, batch, 0, n);
                for (int row = 0; row < n; ++row)
                    finish(y, batch, row, block, sums[row], scaling);
            }
        });
    }
};

// Only MulMat takes packed weights, so nothing is scaled.
class PackedProduct : public ByRows {
public:
    PackedProduct(const CpuBackend &backend, const Product &product)
        : ByRows(backend, product),
          sums_in_y_(product.y.dtype == INFINI_DTYPE_F32 && product.y.dense_rows()),
          bands_(std::max<int64_t>(divide_up(product.n(), kBandRows), 1)),
          band_rows_(divide_up(divide_up(product.n(), bands_), 4) * 4),
          sums_bytes_(sums_in_y_ ? 0 : aligned(band_rows_ * block_rows_ * sizeof(float))),
          sums_at_(workspace_.reserve(team_.size(), sums_bytes_)) {}

    void operator()(void *y, const void *w, const void *given_x, Scaling, Launch launch) const {
        const void *x = ready(given_x, launch);
        const int64_t tasks = product_.batches() * bands_ * blocks_;
        team_.for_ranges(tasks, [&](int64_t begin, int64_t end, int member) {
            for (int64_t task = begin; task < end; ++task) {
                const int64_t block = task % blocks_, batch = task / blocks_ / bands_;
                const int64_t first = task / blocks_ % bands_ * band_rows_;
                const int count = int(std::min(band_rows_, product_.n() - first));
                auto *sums = reinterpret_cast<float *>(
                    sums_in_y_ ? part_of_y(y, batch, first, block).data
                               : launch.workspace + sums_at_ + member * sums_bytes_);
                multiply(sums, sums_in_y_ ? product_.y.strides[2] : block_rows_,
                         block_of_w(w, batch, block), x, batch, first, count);
                for (int row = 0; row < count && !sums_in_y_; ++row)
                    finish(y, batch, first + row, block, sums + row * block_rows_, {});
            }
        });
    }

private:
    // Rows of x that share one unpacking of the weights.
    static constexpr int64_t kBandRows = 128;

    bool sums_in_y_;
    int64_t bands_, band_rows_;
    size_t sums_bytes_, sums_at_;
};

class Gemm : Multiplication {
public:
    Gemm(const CpuBackend &backend, const Product &product)
        : Multiplication(backend, product), kernel_(matmul_kernels(backend.isa()).gemm(factors())),
          panels_(divide_up(product.n(), kernel_.lanes)) {
        // Rows of x that share one decoding of the weights. Their sums for a strip fit in the L1.
        constexpr int64_t kBandRows = 128;
        bands_ = std::max<int64_t>(divide_up(panels_ * kernel_.lanes, kBandRows), 1);
        band_panels_ = std::max<int64_t>(divide_up(divide_up(panels_, bands_), 2) * 2, 2);
        bands_ = divide_up(panels_, band_panels_);
        packed_at_ =
            workspace_.reserve(product.batches() * panels_ * chunks(), kernel_.panel_bytes);
        sums_bytes_ = aligned(block_rows_ * band_panels_ * kernel_.lanes * sizeof(float));
        sums_at_ = workspace_.reserve(team_.size(), sums_bytes_);
    }
    size_t workspace_bytes() const { return workspace_.size(); }

    void operator()(void *y, const void *w, const void *given_x, Scaling scaling,
                    Launch launch) const {
        const void *x = x_.read(given_x, launch);
        const int lanes = kernel_.lanes;
        team_.for_each(product_.batches() * panels_, [&](int64_t task, int) {
            const int64_t batch = task / panels_, panel = task % panels_, row = panel * lanes;
            const Band band = band_of(batch, panel / band_panels_, launch);
            kernel_.pack(band.packed + panel % band_panels_ * kernel_.panel_bytes,
                         band.panels * kernel_.panel_bytes, row_of_x(x, batch, row),
                         x_.layout().strides[2], int(std::min<int64_t>(lanes, product_.n() - row)),
                         product_.k());
        });
        team_.for_each(product_.batches() * bands_ * blocks_, [&](int64_t task, int member) {
            const int64_t block = task % blocks_, batch = task / blocks_ / bands_;
            const Band band = band_of(batch, task / blocks_ % bands_, launch);
            const Weights weights = block_of_w(w, batch, block);
            auto *sums =
                reinterpret_cast<float *>(launch.workspace + sums_at_ + member * sums_bytes_);
            kernel_.multiply(sums, weights, band.packed, band.panels);
            for (int64_t i = 0;
                 i < std::min<int64_t>(band.panels * lanes, product_.n() - band.first_row); ++i) {
                float row[kMaxBlockRows];
                kernel_.read_sums(row, sums, band.panels, i, weights.rows);
                finish(y, batch, band.first_row + i, block, row, scaling);
            }
        });
    }

private:
    struct Band {
        std::byte *packed;
        int panels;
        int64_t first_row;
    };

    Band band_of(int64_t batch, int64_t band, Launch launch) const {
        const int64_t first = band * band_panels_;
        return {launch.workspace + packed_at_ +
                    (batch * panels_ + first) * chunks() * kernel_.panel_bytes,
                int(std::min(band_panels_, panels_ - first)), first * kernel_.lanes};
    }

    GemmKernel kernel_;
    int64_t panels_, bands_, band_panels_;
    size_t packed_at_, sums_at_, sums_bytes_;
};

// `call(multiply, args, launch)` passes a plan's arguments on.
template <class PlanType, class Call>
Kernel<PlanType> prepare_product(const CpuBackend &backend, const Product &product, Call call) {
    const auto kernel_of = [=](auto multiply) -> Kernel<PlanType> {
        return {multiply.workspace_bytes(), [=](const typename PlanType::Args &args,
                                                Launch launch) { call(multiply, args, launch); }};
    };
    const Product::Path path = product.path();
    if (path == Product::kPackedWeights) return kernel_of(PackedProduct(backend, product));
    return path == Product::kGemv || path == Product::kQuantizedGemv
               ? kernel_of(Gemv(backend, product))
               : kernel_of(Gemm(backend, product));
}

} // namespace

Kernel<MulMatPlan> CpuBackend::prepare(const MulMatPlan &plan) const {
    return prepare_product<MulMatPlan>(
        *this, plan.product, [](const auto &multiply, const TwoInputs &args, Launch launch) {
            multiply(args.out, args.a, args.b, {}, launch);
        });
}

Kernel<GemmPlan> CpuBackend::prepare(const GemmPlan &plan) const {
    return prepare_product<GemmPlan>(
        *this, plan.product, [](const auto &multiply, const GemmPlan::Args &args, Launch launch) {
            multiply(args.c, args.b, args.a, {args.alpha, args.beta}, launch);
        });
}

} // namespace infiniop::cpu
