// The table of element types, and sets of them.
#pragma once

#include "core/error.h"

#include <initializer_list>

namespace infiniop {

struct DtypeTraits {
    infiniDtype_t dtype;
    const char *name;
    int bytes;
    uint64_t max_integer; // 0 unless it is an integer type
    int block_length = 1; // the values in those bytes
};

// NULL if `dtype` names no type.
const DtypeTraits *find_dtype(infiniDtype_t dtype);
inline const DtypeTraits &traits(infiniDtype_t dtype) { return *find_dtype(dtype); }

class DtypeSet {
public:
    constexpr DtypeSet(std::initializer_list<infiniDtype_t> dtypes) {
        for (infiniDtype_t dtype : dtypes)
            bits_ |= uint64_t(1) << bit_of(dtype);
    }
    // `dtype` names a type.
    constexpr bool contains(infiniDtype_t dtype) const { return bits_ >> bit_of(dtype) & 1; }
    constexpr DtypeSet operator|(DtypeSet other) const {
        other.bits_ |= bits_;
        return other;
    }

private:
    // There is room for ggml's numbers up to 29, and up to 13 for a packed type.
    static constexpr int bit_of(infiniDtype_t dtype) {
        return dtype < 1000 ? dtype : dtype < 2000 ? dtype - 1000 + 20 : dtype - 2000 + 50;
    }

    uint64_t bits_ = 0;
};

// The types that are computed in F32.
constexpr DtypeSet kNarrowFloats = {INFINI_DTYPE_F16, INFINI_DTYPE_BF16, INFINI_DTYPE_F32};
constexpr DtypeSet kFloats = kNarrowFloats | DtypeSet{INFINI_DTYPE_F64};
constexpr DtypeSet kIntegers = {INFINI_DTYPE_I8,  INFINI_DTYPE_I16, INFINI_DTYPE_I32,
                                INFINI_DTYPE_I64, INFINI_DTYPE_U8,  INFINI_DTYPE_U16,
                                INFINI_DTYPE_U32, INFINI_DTYPE_U64};

constexpr DtypeSet kWritableQuantised = {INFINI_DTYPE_Q4_0, INFINI_DTYPE_Q4_1, INFINI_DTYPE_Q5_0,
                                         INFINI_DTYPE_Q5_1, INFINI_DTYPE_Q8_0};
constexpr DtypeSet kQuantised =
    kWritableQuantised | DtypeSet{INFINI_DTYPE_Q4_K, INFINI_DTYPE_Q5_K, INFINI_DTYPE_Q6_K};
constexpr DtypeSet kPacked = {INFINI_DTYPE_Q4_0_PACKED, INFINI_DTYPE_Q8_0_PACKED};
constexpr DtypeSet kNumbers = kFloats | kIntegers;

// The format that a packed type holds.
constexpr infiniDtype_t unpacked(infiniDtype_t dtype) { return infiniDtype_t(dtype - 1000); }

// The type that a float type is computed in.
constexpr infiniDtype_t computed_in(infiniDtype_t dtype) {
    return dtype == INFINI_DTYPE_F64 ? dtype : INFINI_DTYPE_F32;
}

// Whether a whole number is within an integer type's range.
bool holds(infiniDtype_t dtype, double value);

void print(Message &out, infiniDtype_t dtype);
void print(Message &out, DtypeSet set);

} // namespace infiniop
