// The instruction sets that src/cpu/simd is compiled for.
#pragma once

namespace infiniop::cpu {

// A processor that runs one runs those before it.
enum class Isa { kPortable, kAvx2, kAvx512 };

Isa widest_isa();
// INFINIOP_ISA if it is set, or else the widest.
Isa default_isa();
const char *isa_name(Isa isa);
// Refuses one that this processor lacks. `source` says where the name came from.
Isa parse_isa(const char *source, const char *name);

} // namespace infiniop::cpu

// Declares a constant `name`, which a source in src/cpu/simd defines once for each instruction set,
// and the function `name(Isa)`, which chooses among them.
#ifdef __x86_64__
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
    inline const Type &name(Isa isa) {                                                             \
        return isa == Isa::kAvx512 ? avx512::name                                                  \
               : isa == Isa::kAvx2 ? avx2::name                                                    \
                                   : portable::name;                                               \
    }
#else
#define INFINIOP_PER_ISA(Type, name)                                                               \
    namespace portable {                                                                           \
    extern const Type name;                                                                        \
    }                                                                                              \
    inline const Type &name(Isa) { return portable::name; }
#endif
