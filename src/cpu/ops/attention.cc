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
    for (int64_t batch = 0; batch < problem.batches; ++batch) {
        for (int64_t first = 0; first < problem.most_tokens; first += band) {
            const int64_t count = std::min(band, problem.most_tokens - first);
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
    // `workspace` has what the operator itself needs. `mask` and `rows` may be NULL.
    Attention(const CpuBackend &backend, const AttentionProblem &problem,
              WorkspaceLayout workspace = {}, const Tensor *mask = nullptr,
              const Operand *rows = nullptr)
        : problem_(problem), workspace_(workspace) {
        if (problem.out.empty()) return;
        if (mask) mask_.emplace(backend, workspace_, with_four_axes(*mask));
        if (rows) rows_.emplace(workspace_, *rows, problem.q, problem.k.shape[0]);
        few_tokens_ = std::min(Product::kFewRows / problem.group(), problem.most_tokens);
        // The forms take turns, so they share their workspace.
        WorkspaceLayout for_prefill = workspace_;
        if (few_tokens_ < problem.most_tokens) prefill_.emplace(backend, for_prefill, problem);
        // Under a mask, the better form depends on what it holds.
        if (mask || (few_tokens_ && (!prefill_ || problem.ragged)))
            decode_.emplace(backend, workspace_, problem, mask ? 1 : few_tokens_);
        if (for_prefill.size() > workspace_.size()) workspace_ = for_prefill;
    }
    size_t workspace_bytes() const { return workspace_.size(); }

    // A mask replaces the sights of `data`, and `rows` its tables.
    void operator()(AttentionData data, Launch launch, const void *mask = nullptr,
                    const void *rows = nullptr) const {
        if (problem_.out.empty()) return;
        data.few_tokens = few_tokens_;
        if (mask_) {
            data.sights = (*mask_)(mask, launch);
            data.mask = &*mask_;
            if (prefill_ && prefers_split_k(problem_, data.sights))
                data.few_tokens = problem_.most_tokens;
        }
        if (rows_) data.tables = (*rows_)(rows, data.sights, launch);
        if (decode_) (*decode_)(data, launch);
        if (prefill_) (*prefill_)(data, launch);
    }

private:
    AttentionProblem problem_;
    WorkspaceLayout workspace_;
    int64_t few_tokens_ = 0;
    std::optional<MaskScan> mask_;
    std::optional<RowTable> rows_;
    std::optional<SplitKDecode> decode_;
    std::optional<FlashPrefill> prefill_;
};

// [tokens, heads, width] as [1, heads, tokens, width].
Tensor head_major(const Tensor &tensor) { return with_four_axes(tensor.along(0).along(1)); }

AttentionProblem problem_of(const AttentionPlan &plan) {
    const Dims cached = {plan.kv_heads(),
                         plan.pos ? plan.capacity() : plan.fixed_pos + plan.tokens(), plan.width()};
    return {head_major(plan.out),
            with_four_axes(plan.q),
            with_four_axes(plan.k_cache.resized(cached)),
            with_four_axes(plan.v_cache.resized(cached)),
            1,
            plan.tokens(),
            cached[1],
            float(1 / std::sqrt(double(plan.width())))};
}

AttentionProblem problem_of(const FlashAttentionPlan &plan) {
    // A list of rows makes each of them a block.
    const auto in_blocks = [&](const Tensor &given) {
        Tensor cache = with_four_axes(given);
        if (!plan.rows) return cache;
        std::swap(cache.shape[0], cache.shape[2]);
        std::swap(cache.strides[0], cache.strides[2]);
        return cache;
    };
    AttentionProblem problem = {with_four_axes(plan.out),
                                with_four_axes(plan.q),
                                in_blocks(plan.k),
                                in_blocks(plan.v),
                                plan.q.length(-4),
                                plan.q.shape[-2],
                                plan.keys(),
                                plan.scale,
                                plan.soft_cap};
    problem.table_length = plan.keys();
    problem.sinks_stride = plan.sinks.strides[0];
    return problem;
}

AttentionProblem problem_of(const PagedAttentionPlan &plan) {
    AttentionProblem problem = {
        head_major(plan.out), head_major(plan.q), plan.k_cache,
        plan.v_cache,         plan.sequences(),   plan.q_offsets ? plan.q.shape[0] : 1,
        plan.window,          plan.scale,         plan.soft_cap};
    problem.ragged = true;
    problem.table_length = plan.tables.shape[1];
    problem.sinks_stride = plan.sinks.strides[0];
    problem.slopes_stride = plan.slopes.strides[0];
    return problem;
}

const float *floats_if(const Operand &optional, const void *data) {
    return optional ? static_cast<const float *>(data) : nullptr;
}

// Zeroes the rows of out that no sequence has a query for.
void clear_padding(const PagedAttentionPlan &plan, const Transfer &copy, void *data,
                   const Sequence *sequences) {
    static const float kZero = 0; // all bits clear, so 0 in any float type
    const Tensor &out = plan.out;
    int64_t token = 0;
    const auto clear_up_to = [&](int64_t end) {
        for (; token < end; ++token)
            for (int64_t head = 0; head < out.shape[1]; ++head)
                copy({pointers(data)[0] + token * out.step(0) + head * out.step(1), out.step(2)},
                     {pointers(&kZero)[0], 0}, out.shape[2]);
    };
    for (int64_t r = 0; r < plan.sequences(); ++r) {
        clear_up_to(sequences[r].first_token);
        token += sequences[r].tokens;
    }
    clear_up_to(out.shape[0]);
}

} // namespace

Kernel<AttentionPlan> CpuBackend::prepare(const AttentionPlan &plan) const {
    const Attention attend(*this, problem_of(plan));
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
            attend({args.out, args.q, args.k_cache, args.v_cache, {pos + 1, true}}, launch);
        }};
}

Kernel<FlashAttentionPlan> CpuBackend::prepare(const FlashAttentionPlan &plan) const {
    const Attention attend(*this, problem_of(plan), {}, plan.mask.empty() ? nullptr : &plan.mask,
                           plan.rows.empty() ? nullptr : &plan.rows);
    return {attend.workspace_bytes(),
            [=, &plan](const FlashAttentionPlan::Args &args, Launch launch) {
                const float *sinks = floats_if(plan.sinks, args.sinks);
                attend({args.out, args.q, args.k, args.v, {plan.keys(), false}, sinks}, launch,
                       args.mask, args.rows);
            }};
}

Kernel<PagedAttentionPlan> CpuBackend::prepare(const PagedAttentionPlan &plan) const {
    WorkspaceLayout workspace;
    const BlockTables tables(workspace, plan);
    const Attention attend(*this, problem_of(plan), workspace);
    const Transfer copy(isa_, plan.out.dtype, plan.out.dtype);
    return {
        attend.workspace_bytes(), [=, &plan](const PagedAttentionPlan::Args &args, Launch launch) {
            const Sights sights = tables.read_sequences(args, launch);
            const int64_t *blocks = tables.read_tables(args.tables, sights, launch);
            clear_padding(plan, copy, args.out, sights.sequences);
            attend({args.out, args.q, args.k_cache, args.v_cache, sights,
                    floats_if(plan.sinks, args.sinks), floats_if(plan.slopes, args.slopes), blocks},
                   launch);
        }};
}

} // namespace infiniop::cpu
