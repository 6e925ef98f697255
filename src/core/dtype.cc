#include "core/dtype.h"

namespace infiniop {
namespace {

constexpr DtypeTraits kDtypes[] = {
    {INFINI_DTYPE_F16, "F16", 2, 0},
    {INFINI_DTYPE_BF16, "BF16", 2, 0},
    {INFINI_DTYPE_F32, "F32", 4, 0},
    {INFINI_DTYPE_F64, "F64", 8, 0},
    {INFINI_DTYPE_I8, "I8", 1, INT8_MAX},
    {INFINI_DTYPE_I16, "I16", 2, INT16_MAX},
    {INFINI_DTYPE_I32, "I32", 4, INT32_MAX},
    {INFINI_DTYPE_I64, "I64", 8, INT64_MAX},
    {INFINI_DTYPE_U8, "U8", 1, UINT8_MAX},
    {INFINI_DTYPE_U16, "U16", 2, UINT16_MAX},
    {INFINI_DTYPE_U32, "U32", 4, UINT32_MAX},
    {INFINI_DTYPE_U64, "U64", 8, UINT64_MAX},
    {INFINI_DTYPE_BYTE, "BYTE", 1, 0},
    {INFINI_DTYPE_BOOL, "BOOL", 1, 0},
    {INFINI_DTYPE_F8, "F8", 1, 0},
    {INFINI_DTYPE_C16, "C16", 2, 0},
    {INFINI_DTYPE_C32, "C32", 4, 0},
    {INFINI_DTYPE_C64, "C64", 8, 0},
    {INFINI_DTYPE_C128, "C128", 16, 0},
    {INFINI_DTYPE_Q4_0, "Q4_0", 18, 0, 32},
    {INFINI_DTYPE_Q4_1, "Q4_1", 20, 0, 32},
    {INFINI_DTYPE_Q5_0, "Q5_0", 22, 0, 32},
    {INFINI_DTYPE_Q5_1, "Q5_1", 24, 0, 32},
    {INFINI_DTYPE_Q8_0, "Q8_0", 34, 0, 32},
    {INFINI_DTYPE_Q4_K, "Q4_K", 144, 0, 256},
    {INFINI_DTYPE_Q5_K, "Q5_K", 176, 0, 256},
    {INFINI_DTYPE_Q6_K, "Q6_K", 210, 0, 256},
    {INFINI_DTYPE_Q4_0_PACKED, "Q4_0_PACKED", 18, 0, 32},
    {INFINI_DTYPE_Q8_0_PACKED, "Q8_0_PACKED", 34, 0, 32},
};

} // namespace

const DtypeTraits *find_dtype(infiniDtype_t dtype) {
    for (const DtypeTraits &entry : kDtypes)
        if (entry.dtype == dtype) return &entry;
    return nullptr;
}

bool holds(infiniDtype_t dtype, double value) {
    const DtypeTraits &type = traits(dtype);
    const double past_most = 2.0 * (type.max_integer / 2 + 1);
    const bool is_signed = type.max_integer >> (8 * type.bytes - 1) == 0;
    return value < past_most && value >= (is_signed ? -past_most : 0);
}

void print(Message &out, infiniDtype_t dtype) {
    if (const DtypeTraits *entry = find_dtype(dtype)) return out.append(entry->name);
    print(out, int(dtype));
}

void print(Message &out, DtypeSet set) {
    int left = 0;
    for (const DtypeTraits &entry : kDtypes)
        left += set.contains(entry.dtype);
    for (const DtypeTraits &entry : kDtypes) {
        if (!set.contains(entry.dtype)) continue;
        --left;
        out.format("{}{}", entry.name, left > 1 ? ", " : left == 1 ? " or " : "");
    }
}

} // namespace infiniop
