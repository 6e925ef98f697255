// Each product cuts its rows of x into bands for the Multiplier: MulMat and Gemm by batch, and
// MulMatId by expert.
#include "ops/matmul.h"

#include "cpu/layout/elements.h"
#include "cpu/ops/multiplier.h"

#include <numeric>

namespace infiniop::cpu {
namespace {

class BatchedProduct {
public:
    BatchedProduct(const CpuBackend &backend, WorkspaceLayout &workspace, const Product &product)
        : product_(product), w_(product.w.storage()),
          x_(backend, workspace, product.x, Staged::kDenseRows, INFINI_DTYPE_F32),
          multiplier_(backend, workspace, product, x_.layout(),
                      {product.batches(), product.batches() * product.n(), false}),
          band_length_(multiplier_.band_length(product.n())),
          bands_(divide_up(product.n(), band_length_)) {}

    void operator()(void *y, const void *w, const void *x, Multiplier::Scaling scaling,
                    Launch launch) const {
        const Pointers base = pointers(y, w, x_.read(x, launch));
        const auto band_at = [&](int64_t index) -> Multiplier::Band {
            const int64_t batch = index / bands_, row = index % bands_ * band_length_;
            return {base[1] + offset(w_, batch, 0),
                    int(std::min(band_length_, product_.n() - row)),
                    nullptr,
                    {base[2] + offset(x_.layout(), batch, row),
                     base[0] + offset(product_.y, batch, row)}};
        };
        multiplier_(product_.batches() * bands_, band_at, scaling, launch);
    }

private:
    int64_t offset(const Tensor &tensor, int64_t batch, int64_t row) const {
        if (batch == 0) return row * tensor.step(2);
        const Dims &all = product_.x.shape;
        return batch / all[1] / (all[0] / tensor.shape[0]) * tensor.step(0) +
               batch % all[1] / (all[1] / tensor.shape[1]) * tensor.step(1) + row * tensor.step(2);
    }

    const Product &product_;
    Tensor w_;
    StagedInput x_;
    Multiplier multiplier_;
    int64_t band_length_, bands_; // in each batch
};

// A counting sort groups the slots by expert. Group 0 has those without one, and e + 1 has e's.
class RoutedProduct {
    using Row = Multiplier::Row;
    using Band = Multiplier::Band;

public:
    RoutedProduct(const CpuBackend &backend, WorkspaceLayout &workspace, const MulMatIdPlan &plan)
        : plan_(plan), slots_(plan.ids.count), groups_(plan.experts() + 1),
          expert_step_(plan.w.storage().step(0)),
          x_(backend, workspace, plan.product.x, Staged::kDenseRows, INFINI_DTYPE_F32),
          multiplier_(backend, workspace, plan.product, x_.layout(),
                      {std::min(slots_, plan.experts()), slots_, true}),
          groups_at_(workspace.reserve(slots_, sizeof(int64_t))),
          ends_at_(workspace.reserve(groups_, sizeof(int64_t))),
          rows_at_(workspace.reserve(slots_, sizeof(Row))),
          bands_at_(workspace.reserve(std::min(slots_, groups_) + slots_ / Multiplier::kBandRows,
                                      sizeof(Band))) {}

    void operator()(const MulMatIdPlan::Args &args, Launch launch) const {
        auto *group_of = reinterpret_cast<int64_t *>(launch.workspace + groups_at_),
             *ends = reinterpret_cast<int64_t *>(launch.workspace + ends_at_);
        auto *rows = reinterpret_cast<Row *>(launch.workspace + rows_at_);
        auto *bands = reinterpret_cast<Band *>(launch.workspace + bands_at_);

        std::fill_n(ends, groups_, 0);
        for_each_slot([&](int64_t slot, int64_t token, int64_t choice) {
            group_of[slot] = checked_id(args.ids, slot, token, choice) + 1;
            ++ends[group_of[slot]];
        });
        std::exclusive_scan(ends, ends + groups_, ends, int64_t(0));
        const Pointers base = pointers(args.y, args.w, x_.read(args.x, launch));
        const Tensor &x = x_.layout(), &y = plan_.y;
        for_each_slot([&](int64_t slot, int64_t token, int64_t choice) {
            rows[ends[group_of[slot]]++] = {base[2] + token * x.step(1) +
                                                choice % x.shape[2] * x.step(2),
                                            base[0] + token * y.step(0) + choice * y.step(1)};
        });

        int64_t count = 0;
        for (int64_t group = 0, first = 0; group < groups_; first = ends[group++]) {
            const std::byte *w = group ? base[1] + (group - 1) * expert_step_ : nullptr;
            const int64_t length = multiplier_.band_length(ends[group] - first);
            for (; first < ends[group]; first += length)
                bands[count++] = {w, int(std::min(length, ends[group] - first)), rows + first, {}};
        }
        const auto band_at = [=](int64_t index) { return bands[index]; };
        multiplier_(count, band_at, {}, launch);
    }

private:
    template <class Body>
    void for_each_slot(Body body) const {
        const int64_t tokens = plan_.ids.shape[0], choices = plan_.ids.shape[1];
        for (int64_t token = 0; token < tokens; ++token)
            for (int64_t choice = 0; choice < choices; ++choice)
                body(token * choices + choice, token, choice);
    }

    int64_t checked_id(const void *data, int64_t slot, int64_t token, int64_t choice) const {
        const Operand &ids = plan_.ids;
        const int64_t id =
            load_integer(ids, data, token * ids.strides[0] + choice * ids.strides[1]);
        // The greatest U64 only looks like -1.
        const int64_t least = ids.dtype == INFINI_DTYPE_U64 ? 0 : -1;
        if (id < least || id >= plan_.experts()) plan_.refuse_id(slot, id);
        return id;
    }

    const MulMatIdPlan &plan_;
    int64_t slots_, groups_, expert_step_;
    StagedInput x_;
    Multiplier multiplier_;
    size_t groups_at_, ends_at_, rows_at_, bands_at_;
};

} // namespace

Kernel<MulMatPlan> CpuBackend::prepare(const MulMatPlan &plan) const {
    WorkspaceLayout workspace;
    const BatchedProduct multiply(*this, workspace, plan.product);
    return {workspace.size(), [=](const TwoInputs &args, Launch launch) {
                multiply(args.out, args.a, args.b, {}, launch);
            }};
}

Kernel<MulMatIdPlan> CpuBackend::prepare(const MulMatIdPlan &plan) const {
    WorkspaceLayout workspace;
    const RoutedProduct multiply(*this, workspace, plan);
    return {workspace.size(), multiply};
}

Kernel<GemmPlan> CpuBackend::prepare(const GemmPlan &plan) const {
    WorkspaceLayout workspace;
    const BatchedProduct multiply(*this, workspace, plan.product);
    return {workspace.size(), [=](const GemmPlan::Args &args, Launch launch) {
                multiply(args.c, args.b, args.a, {args.alpha, args.beta}, launch);
            }};
}

} // namespace infiniop::cpu
