// The instruction sets that src/cpu/simd is compiled for.
#pragma once

namespace infiniop::cpu {

// A processor that runs one runs those before it.
enum class Isa { kPortable, kAvx2, kAvx512 };

// The build names a narrower one under `xmake config --isa`.
#if defined(INFINIOP_WIDEST_BUILT)
constexpr Isa kWidestBuilt = Isa(INFINIOP_WIDEST_BUILT);
#elif defined(__x86_64__)
constexpr Isa kWidestBuilt = Isa::kAvx512;
#else
constexpr Isa kWidestBuilt = Isa::kPortable;
#endif

// The widest that is built and that this processor runs.
Isa widest_isa();
// INFINIOP_ISA if it is set, or else the widest.
Isa default_isa();
const char *isa_name(Isa isa);
// Refuses one that this processor lacks. `source` says where the name came from.
Isa parse_isa(const char *source, const char *name);

} // namespace infiniop::cpu

// Declares a constant `name`, which a source in src/cpu/simd defines once for each instruction set,
// and the function `name(Isa)`, which chooses among them.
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
