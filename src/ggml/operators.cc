#include "ggml/operators.h"

#include "ggml/host.h"
#include "ggml/weights.h"

#include <cstring>

namespace infiniop::ggml {
namespace {

// A product's parameters: the least precision of its sums, which are always F32 here; a hint; and
// the least precision of w and of x, which falls as the number rises.
enum ProductParameter { kSumPrecision, kHint, kWPrecision, kXPrecision, kProductParameters };
constexpr int kEightBitPrecision = 30;

const char *translate_product(Call &call, const Tensor &node, int rank) {
    const Tensor &w = *node.sources[0];
    if (node.parameters[kHint] != 0) return "ggml knows a short cut for this matrix";
    const int precision = node.parameters[kXPrecision];
    if (!is_float(w.type) && precision != 0 && precision < kEightBitPrecision)
        return "it asks for activations of more than 8 bits";
    call.tensors[0] = Layout::of(&node, rank);
    call.tensors[1] = Layout::of(&w, rank, is_packed(w));
    call.tensors[2] = Layout::of(node.sources[1], rank);
    call.tensors[3] = Layout::of(node.sources[2], 2); // the experts' ids, if any
    return nullptr;
}

// The faster rounding of x adds nothing measurable to the error of 4-bit weights, but a seventh to
// that of Q8_0, as KL divergence.
infiniopActivations_t activations_beside(const Layout &w) {
    return w.dtype == INFINI_DTYPE_Q8_0_PACKED ? INFINIOP_ACTIVATIONS_Q8
                                               : INFINIOP_ACTIVATIONS_Q8_FAST;
}

constexpr Operator kMulMat = {
    "MUL_MAT",
    2,
    kProductParameters,
    true,
    [](Call &call, const Tensor &node) { return translate_product(call, node, 4); },
    [](auto handle, auto *descriptor, const auto *t, const Call &call) {
        return infiniopCreateMulMatDescriptor(handle, descriptor, t[0], t[1], t[2],
                                              activations_beside(call.tensors[1]));
    },
    [](auto descriptor, void *workspace, size_t bytes, void *const *data) {
        return infiniopMulMat(descriptor, workspace, bytes, data[0], data[1], data[2], nullptr);
    }};

constexpr Operator kMulMatId = {
    "MUL_MAT_ID",
    3,
    kProductParameters,
    true,
    [](Call &call, const Tensor &node) { return translate_product(call, node, 3); },
    [](auto handle, auto *descriptor, const auto *t, const Call &call) {
        return infiniopCreateMulMatIdDescriptor(handle, descriptor, t[0], t[1], t[2], t[3],
                                                activations_beside(call.tensors[1]));
    },
    [](auto descriptor, void *workspace, size_t bytes, void *const *data) {
        return infiniopMulMatId(descriptor, workspace, bytes, data[0], data[1], data[2], data[3],
                                nullptr);
    }};

// The last two are the least precision of the sums and a bound on the keys that a query sees.
enum AttentionParameter { kScale, kAlibi, kSoftCap, kAttentionParameters = 5 };

const char *translate_attention(Call &call, const Tensor &node) {
    if (node.parameters[kAlibi] != 0) return "it has ALiBi";
    std::memcpy(&call.parameters[0], &node.parameters[kScale], sizeof(float));
    std::memcpy(&call.parameters[1], &node.parameters[kSoftCap], sizeof(float));
    auto &[out, q, k, v, mask, sinks, rows] = call.tensors;
    out = Layout::of(&node, 4);
    out.swap_axes(1, 2); // ggml's has the heads inside the tokens
    q = Layout::of(node.sources[0], 4);
    k = Layout::of(node.sources[1], 4);
    v = Layout::of(node.sources[2], 4);
    mask = Layout::of(node.sources[3], 4);
    mask.lengths[1] = std::min(mask.lengths[1], q.lengths[1]); // It may have rows to spare.
    sinks = Layout::of(node.sources[4], 1);
    rows = Layout::of(node.sources[5], 2);
    return nullptr;
}

constexpr Operator kFlashAttention = {
    "FLASH_ATTN_EXT",
    6,
    kAttentionParameters,
    false,
    translate_attention,
    [](auto handle, auto *descriptor, const auto *t, const Call &call) {
        return infiniopCreateFlashAttnExtDescriptor(handle, descriptor, t[0], t[1], t[2], t[3],
                                                    t[4], t[5], t[6], call.parameters[0],
                                                    call.parameters[1]);
    },
    [](auto descriptor, void *workspace, size_t bytes, void *const *data) {
        return infiniopFlashAttnExt(descriptor, workspace, bytes, data[0], data[1], data[2],
                                    data[3], data[4], data[5], data[6], nullptr);
    }};

constexpr const Operator *kOperators[] = {&kMulMat, &kMulMatId, &kFlashAttention};
int op_numbers[std::size(kOperators)];

} // namespace

void number_operators() {
    for (size_t i = 0; i < std::size(kOperators); ++i)
        op_numbers[i] = host.op_named(kOperators[i]->name);
}

const Operator *operator_of(const Tensor &node) {
    for (size_t i = 0; i < std::size(kOperators); ++i)
        if (node.op == op_numbers[i]) return kOperators[i];
    return nullptr;
}

} // namespace infiniop::ggml
