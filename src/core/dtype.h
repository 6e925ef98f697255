// The traits of the element types in dtypes.def, and sets of them.
#pragma once

#include "core/dtypes.def"
#include "core/error.h"

#include <initializer_list>
#include <iterator>

namespace infiniop {

struct DtypeTraits {
    infiniDtype_t dtype;
    const char *name;
    int bytes;
    int block_length; // the values in those bytes
};

#define ROW(Name, bytes, length, ...) {INFINI_DTYPE_##Name, #Name, bytes, length},
inline constexpr DtypeTraits kDtypes[] = {INFINIOP_DTYPES(ROW)};
#undef ROW

// The place of a type in kDtypes, or -1 if `dtype` names none.
constexpr int dtype_index(infiniDtype_t dtype) {
#define INDEX(Name, ...) k##Name,
#define CASE(Name, ...)                                                                            \
    case INFINI_DTYPE_##Name: return k##Name;
    enum { INFINIOP_DTYPES(INDEX) };
    switch (dtype) {
        INFINIOP_DTYPES(CASE)
    case INFINI_DTYPE_INVALID: break;
    }
    return -1;
#undef INDEX
#undef CASE
}

constexpr bool is_dtype(infiniDtype_t dtype) { return dtype_index(dtype) >= 0; }
constexpr const DtypeTraits &traits(infiniDtype_t dtype) { return kDtypes[dtype_index(dtype)]; }

class DtypeSet {
public:
    constexpr DtypeSet(std::initializer_list<infiniDtype_t> dtypes) {
        for (infiniDtype_t dtype : dtypes)
            bits_ |= uint64_t(1) << dtype_index(dtype);
    }
    constexpr bool contains(infiniDtype_t dtype) const {
        return is_dtype(dtype) && (bits_ >> dtype_index(dtype) & 1);
    }
    constexpr DtypeSet operator|(DtypeSet other) const {
        other.bits_ |= bits_;
        return other;
    }

private:
    static_assert(std::size(kDtypes) <= 64);
    uint64_t bits_ = 0;
};

#define MEMBER(Name, ...) INFINI_DTYPE_##Name,
constexpr DtypeSet kNarrowFloats = {INFINIOP_NARROW_FLOATS(MEMBER)};
constexpr DtypeSet kFloats = {INFINIOP_FLOATS(MEMBER)};
constexpr DtypeSet kIntegers = {INFINIOP_INTEGERS(MEMBER)};
constexpr DtypeSet kWritableQuantized = {INFINIOP_WRITABLE_FORMATS(MEMBER)};
constexpr DtypeSet kQuantized = {INFINIOP_FORMATS(MEMBER)};
constexpr DtypeSet kPacked = {INFINIOP_PACKED_FORMATS(MEMBER)};
#undef MEMBER
constexpr DtypeSet kNumbers = kFloats | kIntegers;

// The format that a packed type holds.
constexpr infiniDtype_t unpacked(infiniDtype_t dtype) { return infiniDtype_t(dtype - 1000); }

// The type that a float type is computed in.
constexpr infiniDtype_t computed_in(infiniDtype_t dtype) {
    return dtype == INFINI_DTYPE_F64 ? dtype : INFINI_DTYPE_F32;
}

// The greatest value of an integer type, and 0 for any other.
uint64_t max_integer(infiniDtype_t dtype);
// Whether a whole number is within an integer type's range.
bool holds(infiniDtype_t dtype, double value);

// An integer of any type as an int64_t, in which a large U64 looks negative.
struct LoadedInteger {
    infiniDtype_t dtype;
    int64_t value;
};

void print(Message &out, LoadedInteger integer);
void print(Message &out, infiniDtype_t dtype);
void print(Message &out, DtypeSet set);

} // namespace infiniop
