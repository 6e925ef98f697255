// The instruction sets that src/cpu/simd is compiled for.
#pragma once

#include <infinicore.h>

#include <cstddef>

namespace infiniop::cpu {

// A processor that runs one runs those before it.
enum class Isa { kPortable, kAvx2, kAvx512 };

// xmake.lua defines this, and `--isa` narrows it.
constexpr Isa kWidestBuilt = Isa(INFINIOP_WIDEST_BUILT);

// The widest that is built and that this processor runs.
Isa widest_isa();
// INFINIOP_ISA if it is set, or else the widest.
Isa default_isa();
const char *isa_name(Isa isa);
// Refuses one that this processor lacks. `source` says where the name came from.
Isa parse_isa(const char *source, const char *name);
// Whether this processor adds to `isa` an instruction for dot products of bytes: AVX512-VNNI,
// AVX-VNNI, or Arm's to the portable set.
bool has_dot_product(Isa isa);

// Throws an internal error: a kernel was asked for a type that its plan should have refused.
[[noreturn]] void no_kernel_for(infiniDtype_t dtype);

} // namespace infiniop::cpu

// Declares a table of kernels, `name`, which a source in src/cpu/simd defines once for each
// instruction set, and the function `name(Isa)`, which chooses among them. A kernel that is passed
// `non_temporal` may write past the cache, and its caller has to fence.
#define INFINIOP_PER_ISA(Type, name)                                                               \
    namespace portable {                                                                           \
    extern const Type name;                                                                        \
    }                                                                                              \
    namespace avx2 {                                                                               \
    extern const Type name;                                                                        \
    }                                                                                              \
    namespace avx512 {                                                                             \
    extern const Type name;                                                                        \
    }                                                                                              \
    inline const Type &name([[maybe_unused]] Isa isa) {                                            \
        if constexpr (kWidestBuilt >= Isa::kAvx512)                                                \
            if (isa == Isa::kAvx512) return avx512::name;                                          \
        if constexpr (kWidestBuilt >= Isa::kAvx2)                                                  \
            if (isa == Isa::kAvx2) return avx2::name;                                              \
        return portable::name;                                                                     \
    }
