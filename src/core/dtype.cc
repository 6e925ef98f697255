#include "core/dtype.h"

#include <limits>

namespace infiniop {

uint64_t max_integer(infiniDtype_t dtype) {
#define CASE(Name, bytes, length, Type)                                                            \
    if (dtype == INFINI_DTYPE_##Name) return std::numeric_limits<Type>::max();
    INFINIOP_INTEGERS(CASE)
#undef CASE
    return 0;
}

bool holds(infiniDtype_t dtype, double value) {
    const uint64_t most = max_integer(dtype);
    const double past_most = 2.0 * (most / 2 + 1);
    const bool is_signed = most >> (8 * traits(dtype).bytes - 1) == 0;
    return value < past_most && value >= (is_signed ? -past_most : 0);
}

void print(Message &out, LoadedInteger integer) {
    if (integer.dtype == INFINI_DTYPE_U64) return print(out, uint64_t(integer.value));
    print(out, integer.value);
}

void print(Message &out, infiniDtype_t dtype) {
    if (is_dtype(dtype)) return out.append(traits(dtype).name);
    print(out, int(dtype));
}

void print(Message &out, DtypeSet set) {
    int left = 0;
    for (const DtypeTraits &entry : kDtypes)
        left += set.contains(entry.dtype);
    for (const DtypeTraits &entry : kDtypes) {
        if (!set.contains(entry.dtype)) continue;
        out.append(entry.name);
        --left;
        if (left > 0) out.append(left > 1 ? ", " : " or ");
    }
}

} // namespace infiniop
