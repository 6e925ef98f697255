// What ggml's CUDA kernels of April 2025 cannot run, though the operator means something. Shapes
// here are row-major, and axes of length 1 in front do not count, as in ggml.
#include "core/checks.h"
#include "ops/sequence.h"

#include <functional>

namespace infiniop {
namespace {

constexpr auto F32 = INFINI_DTYPE_F32, F16 = INFINI_DTYPE_F16, BF16 = INFINI_DTYPE_BF16,
               I32 = INFINI_DTYPE_I32;

using Limit = std::function<void(const Operand &, const Plan &)>;

template <class Value, class... Values>
void need(bool holds, infiniStatus_t status, const Operand &operand, const char *property,
          const Value &value, const char *pattern, const Values &...values) {
    if (holds) return;
    Message rule;
    rule.format(pattern, values...);
    fail(status, "{} has {} {}, but ggml-cuda needs {}", operand.name, property, value, rule);
}

Limit dtype(DtypeSet allowed) {
    return [=](const Operand &x, const Plan &) {
        need(allowed.contains(x.dtype), kBadDtype, x, "dtype", x.dtype, "{}", allowed);
    };
}

Limit axes(int most) {
    return [=](const Operand &x, const Plan &) {
        const auto first =
            std::find_if(x.shape.begin(), x.shape.end(), [](auto n) { return n != 1; });
        need(x.shape.end() - first <= most, kBadShape, x, "shape", x.shape, "at most {} {}", most,
             most == 1 ? "axis" : "axes");
    };
}

void contiguous(const Operand &x, const Plan &) {
    need(x.dense(), kBadStrides, x, "strides", x.strides, "it contiguous");
}

void unit_last_stride(const Operand &x, const Plan &) {
    need(x.dense_rows(), kBadStrides, x, "strides", x.strides, "a last stride of 1");
}

void not_reversed(const Operand &x, const Plan &) {
    need(x.bytes.begin == 0, kBadStrides, x, "strides", x.strides, "none to be negative");
}

void int32_bytes(const Operand &x, const Plan &) {
    const int64_t bytes = x.bytes.end - x.bytes.begin;
    need(bytes <= INT32_MAX, kBadShape, x, "a byte size of", bytes, "at most {}", INT32_MAX);
}

void countable(const Operand &x, const Plan &) {
    need(x.count < 1 << 30, kBadShape, x, "shape", x.shape, "fewer than 2^30 elements");
}

void small_batch(const Operand &x, const Plan &) {
    need(x.length(-3) * x.length(-4) <= 32768, kBadShape, x, "shape", x.shape,
         "axes -4 and -3 to multiply to at most 32768");
}

void unbroadcast(const Operand &a, const Plan &plan) {
    need(a.count == plan.operand("c").count, kBadShape, a, "shape", a.shape,
         "c's shape: it repeats only b");
}

void binary_types(const Operand &c, const Plan &plan) {
    const infiniDtype_t a = plan.operand("a").dtype, b = plan.operand("b").dtype;
    Message found;
    found.format("{} with a {} and b {}", c.dtype, a, b);
    need(a == F16 ? b == F32 || c.dtype == F16 : b == F32 && c.dtype == F32, kBadDtype, c, "dtype",
         found, "all F32, all F16, or a F16 with b F32");
}

Limit copyable_from(const char *source) {
    return [=](const Operand &dst, const Plan &plan) {
        const Operand &src = plan.operand(source);
        if (src.dtype == dst.dtype && src.dense() && dst.dense()) return;
        const bool has_kernel =
            (src.dtype == F32 &&
             (DtypeSet{F32, F16, BF16} | kWritableQuantized).contains(dst.dtype)) ||
            (kWritableQuantized.contains(src.dtype) && dst.dtype == F32) ||
            (src.dtype == F16 && DtypeSet{F32, F16}.contains(dst.dtype));
        Message found;
        found.format("{} with {} {}", dst.dtype, source, src.dtype);
        need(has_kernel, kBadDtype, dst, "dtype", found,
             "F32 to a float or a 32-value format and back from those, F16 to F16 or F32, or one "
             "type with both contiguous");
    };
}

void batched_ids(const Operand &ids, const Plan &plan) {
    need(ids.rank() < plan.operand("table").rank() || ids.count == ids.length(-1), kBadShape, ids,
         "shape", ids.shape, "one axis after the table's batch axes");
}

void ascending(const Operand &, const Plan &plan) {
    const auto &range = static_cast<const ArangePlan &>(plan);
    require(range.stop > range.start, kBadParam,
            "stop is {}, but ggml-cuda needs one above start, {}", range.stop, range.start);
}

// The batched cuBLAS path takes other activations, and so does the general one for a single batch.
void batched_activations(const Operand &x, const Plan &plan) {
    const Operand &w = plan.operand("w");
    const auto transposed = [](const Operand &t) {
        return t.rank() > 1 && !t.empty() && t.strides[-1] > t.strides[-2];
    };
    const bool by_cublas = w.dtype == F16 && !transposed(w) && !transposed(x);
    need(x.dtype == F32 || x.length(-3) * x.length(-4) == 1 || by_cublas, kBadDtype, x, "dtype",
         x.dtype, "F32 in a batch, unless w is F16 and neither is transposed");
}

void vector_path_strides(const Operand &operand, const Plan &plan) {
    const Operand &w = plan.operand("w"), &x = plan.operand("x");
    const bool chosen =
        w.quantized() ? x.length(-2) <= 8 : x.length(-2) == 1 && x.shape[-1] % 2 == 0;
    if (chosen && x.dtype == F32) unit_last_stride(operand, plan);
}

// The widths of a head of keys, and of values, for which there are kernels.
void head_widths(const Operand &v, const Plan &plan) {
    const int64_t keys = plan.operand("k").shape[-1], values = v.shape[-1];
    constexpr std::pair<int, int> kWidths[] = {{40, 40},   {64, 64},   {72, 72},   {80, 80},
                                               {96, 96},   {112, 112}, {128, 128}, {192, 128},
                                               {256, 256}, {320, 256}, {512, 512}, {576, 512}};
    const bool known = std::any_of(std::begin(kWidths), std::end(kWidths), [=](auto widths) {
        return widths.first == keys && widths.second == values;
    });
    need(known, kBadShape, v, "shape", v.shape,
         "another width beside keys of {}: both 40, 64, 72, 80, 96, 112, 128, 256 or 512, or keys "
         "of 192, 320 or 576 with 128, 256 or 512",
         keys);
}

// Lists of names are separated by spaces.
struct Rule {
    std::string_view ops, operands;
    Limit limit;
};

constexpr std::string_view kUnary =
#define UNARY(Name, op, ...) #op " "
#include "ops/unary.def"
    "silu_back";
constexpr std::string_view kBinary = "add sub mul div", kRowNorms = "norm rms_norm l2_norm";
constexpr std::string_view kAll = "*";

const std::vector<Rule> &rules() {
    // clang-format off
    static const std::vector<Rule> table = {
        {"argmax",             "x",             dtype({F32})},
        {"argmax",             "y",             dtype({I32})},
        {"argmax",             "x",             contiguous},
        {"argmax",             "x",             axes(2)},
        {"count_equal",        "a",             dtype({I32})},
        {"count_equal",        "a b",           contiguous},
        {"count_equal",        "a",             countable},
        {"repeat",             "x",             dtype({F32, F16})},
        {"repeat",             "y x",           unit_last_stride},
        {"repeat_back",        "dx",            dtype({F32})},
        {"repeat_back",        "dx",            contiguous},
        {"repeat_back",        "dx",            small_batch},
        {"get_rows",           "ids",           dtype({I32})},
        {"get_rows",           "table",         dtype(DtypeSet{F32, F16} | kWritableQuantized)},
        {"get_rows",           "y",             dtype({F32})},
        {"get_rows",           "y table ids",   unit_last_stride},
        {"get_rows",           "ids",           axes(3)},
        {"get_rows",           "ids",           batched_ids},
        {"get_rows_back",      "dy",            dtype({F32})},
        {"get_rows_back",      "ids",           dtype({I32})},
        {"get_rows_back",      "dtable dy ids", contiguous},
        {"get_rows_back",      "dy",            axes(2)},
        {"dup cpy",            kAll,            int32_bytes},
        {"dup",                "y",             copyable_from("x")},
        {"cpy",                "dst",           copyable_from("src")},
        {kBinary,              "a b c",         dtype({F32, F16})},
        {kBinary,              "c",             binary_types},
        {kBinary,              "a b c",         unit_last_stride},
        {kBinary,              "a",             unbroadcast},
        {"acc",                "a",             dtype({F32})},
        {"acc",                "y",             axes(3)},
        {"acc",                "a b",           contiguous},
        {kUnary,               "x",             dtype({F32, F16})},
        {kUnary,               "x dy",          contiguous},
        {kRowNorms,            "x w",           dtype({F32})},
        {kRowNorms,            "x",             unit_last_stride},
        {"rms_norm_back",      "x",             dtype({F32})},
        {"rms_norm_back",      "dy",            contiguous},
        {"group_norm",         "x",             dtype({F32})},
        {"group_norm",         "x",             contiguous},
        {"concat",             "a",             dtype({F32})},
        {"upscale pad",        "x",             dtype({F32})},
        {"pad",                "y",             axes(3)},
        {"arange",             "y",             dtype({F32})},
        {"arange",             "y",             ascending},
        {"timestep_embedding", "t y",           dtype({F32})},
        {"mul_mat mul_mat_id", "y",             dtype({F32})},
        {"mul_mat mul_mat_id", "w",             dtype(kNarrowFloats | kQuantized)},
        {"mul_mat",            "x",             batched_activations},
        {"mul_mat",            "y w x",         vector_path_strides},
        {"flash_attention",    "q",             dtype({F32})},
        {"flash_attention",    "mask",          dtype({F16})},
        {"flash_attention",    "q",             unit_last_stride},
        {"flash_attention",    "v",             head_widths},
        {"mul_mat_id",         "x",             dtype({F32})},
        {"mul_mat_id",         "ids",           dtype({I32})},
        {"mul_mat_id",         "y w x",         unit_last_stride},
    };
    // clang-format on
    return table;
}

bool listed(std::string_view name, std::string_view list) {
    for (size_t start = 0, end = 0; end != list.npos; start = end + 1) {
        end = list.find(' ', start);
        if (list.substr(start, end - start) == name) return true;
    }
    return list == kAll;
}

} // namespace

void check_ggml_cuda(const char *op, const Plan &plan) {
    const auto apply = [&](std::string_view operands, const Limit &limit) {
        for (const Operand &operand : plan.operands())
            if (operand && listed(operand.name, operands)) limit(operand, plan);
    };
    bool in_ggml = false;
    for (const Rule &rule : rules()) {
        if (!listed(op, rule.ops)) continue;
        apply(rule.operands, rule.limit);
        in_ggml = true;
    }
    // What no ggml tensor can be.
    if (in_ggml) {
        apply(kAll, axes(4));
        apply(kAll, not_reversed);
    }
}

} // namespace infiniop
