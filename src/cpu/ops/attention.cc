// The attention operators. Each says what its queries see, and one of two forms does the rest.
#include "ops/attention.h"

#include "cpu/layout/elements.h"
#include "cpu/ops/attention_forms.h"
#include "ops/matmul.h"

namespace infiniop::cpu {
namespace {

// The tensor with axes of length 1 in front, up to rank 4.
Tensor with_four_axes(const Tensor &tensor) {
    Dims shape, strides;
    for (int axis = -4; axis < 0; ++axis) {
        shape.push_back(tensor.length(axis));
        strides.push_back(axis >= -tensor.rank() ? tensor.strides[axis] : 0);
    }
    return {shape, strides, tensor.dtype};
}

// Whether it is quicker for each token to go alone through the keys that it sees than for bands of
// rows to go through all that they span. It is if the tokens are few, or of different sequences.
bool prefers_split_k(const AttentionProblem &problem, const Sights &sights) {
    const int64_t group = problem.group(), band = std::max<int64_t>(kQueryBand / group, 1);
    double alone = 0, in_bands = 0;
    for (int64_t batch = 0; batch < problem.batches(); ++batch) {
        for (int64_t first = 0; first < problem.tokens(); first += band) {
            const int64_t count = std::min(band, problem.tokens() - first);
            // A key costs each form something to read, counted here in rows of a band.
            for (int64_t token = first; token < first + count; ++token)
                alone += sights.of(batch, 0, token).count * (2 + 1.25 * group);
            in_bands += sights.hull(batch, 1, first, count).count * (16.0 + count * group);
        }
    }
    return alone < in_bands;
}

class Attention {
public:
    // `mask` and `rows` may be NULL.
    Attention(const CpuBackend &backend, const AttentionProblem &problem, const Tensor *mask,
              const Operand *rows)
        : problem_(problem) {
        if (problem.out.empty()) return;
        if (mask) mask_.emplace(backend, workspace_, with_four_axes(*mask));
        if (rows) rows_.emplace(workspace_, *rows, problem.q, problem.k.shape[2]);
        // Under a mask, the better form depends on what it holds. They share their workspace.
        WorkspaceLayout for_prefill = workspace_;
        const bool few_rows = problem.rows() <= Product::kFewRows;
        if (few_rows || mask) decode_.emplace(backend, workspace_, problem, !mask);
        if (!few_rows) prefill_.emplace(backend, for_prefill, problem);
        if (for_prefill.size() > workspace_.size()) workspace_ = for_prefill;
    }
    size_t workspace_bytes() const { return workspace_.size(); }

    // A mask replaces the sights of `data`.
    void operator()(AttentionData data, const void *mask, const void *rows, Launch launch) const {
        if (problem_.out.empty()) return;
        if (mask_) {
            data.sights = (*mask_)(mask, launch);
            data.mask = &*mask_;
        }
        if (rows_) data.row_table = (*rows_)(rows, data.sights, launch);
        if (!prefill_ || (decode_ && prefers_split_k(problem_, data.sights)))
            (*decode_)(data, launch);
        else
            (*prefill_)(data, launch);
    }

private:
    AttentionProblem problem_;
    WorkspaceLayout workspace_;
    std::optional<MaskScan> mask_;
    std::optional<RowTable> rows_;
    std::optional<SplitKDecode> decode_;
    std::optional<FlashPrefill> prefill_;
};

AttentionProblem problem_of(const AttentionPlan &plan) {
    const Dims cached = {plan.kv_heads(),
                         plan.pos ? plan.capacity() : plan.fixed_pos + plan.tokens(), plan.width()};
    const Dims &strides = plan.out.strides;
    const Tensor out(plan.q.shape, {strides[1], strides[0], strides[2]}, plan.out.dtype);
    return {with_four_axes(out),
            with_four_axes(plan.q),
            with_four_axes(plan.k_cache.resized(cached)),
            with_four_axes(plan.v_cache.resized(cached)),
            cached[1],
            float(1 / std::sqrt(double(plan.width())))};
}

AttentionProblem problem_of(const FlashAttentionPlan &plan) {
    Tensor k = with_four_axes(plan.k), v = with_four_axes(plan.v);
    if (plan.rows) k.strides[0] = v.strides[0] = 0;
    return {with_four_axes(plan.out),
            with_four_axes(plan.q),
            k,
            v,
            plan.keys(),
            plan.scale,
            plan.soft_cap,
            plan.sinks.strides[0]};
}

} // namespace

Kernel<AttentionPlan> CpuBackend::prepare(const AttentionPlan &plan) const {
    const Attention attend(*this, problem_of(plan), nullptr, nullptr);
    const Copy store_k(*this, plan.k_cache.resized(plan.k.shape), plan.k),
        store_v(*this, plan.v_cache.resized(plan.v.shape), plan.v);
    return {
        attend.workspace_bytes(), [=, &plan](const AttentionPlan::Args &args, Launch launch) {
            const int64_t pos = plan.pos
                                    ? plan.checked_position(load_integer(plan.pos, args.pos, 0))
                                    : plan.fixed_pos;
            if (plan.k.empty()) return;
            store_k(element_at(plan.k_cache, args.k_cache, pos * plan.k_cache.strides[1]), args.k);
            store_v(element_at(plan.v_cache, args.v_cache, pos * plan.v_cache.strides[1]), args.v);
            attend({args.out, args.q, args.k_cache, args.v_cache, {pos + 1, true}}, nullptr,
                   nullptr, launch);
        }};
}

Kernel<FlashAttentionPlan> CpuBackend::prepare(const FlashAttentionPlan &plan) const {
    const Attention attend(*this, problem_of(plan), plan.mask.empty() ? nullptr : &plan.mask,
                           plan.rows.empty() ? nullptr : &plan.rows);
    return {attend.workspace_bytes(),
            [=, &plan](const FlashAttentionPlan::Args &args, Launch launch) {
                const auto *sinks = static_cast<const float *>(plan.sinks ? args.sinks : nullptr);
                attend({args.out, args.q, args.k, args.v, {plan.keys(), false}, sinks}, args.mask,
                       args.rows, launch);
            }};
}

} // namespace infiniop::cpu
