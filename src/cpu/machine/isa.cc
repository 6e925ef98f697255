#include "cpu/machine/isa.h"

#include "core/dtype.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace infiniop::cpu {
namespace {

constexpr const char *kNames[] = {"portable", "avx2", "avx512"};

Isa widest_of_processor() {
#ifdef __x86_64__
    // Feature by feature, since only GCC 12 and later know the levels by name. These also ask
    // whether the system saves the registers. F16C, LZCNT and MOVBE come with every AVX2 processor.
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return Isa::kPortable;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512cd") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return Isa::kAvx2;
    return Isa::kAvx512;
#else
    return Isa::kPortable;
#endif
}

} // namespace

Isa widest_isa() { return std::min(widest_of_processor(), kWidestBuilt); }

Isa default_isa() {
    const char *name = std::getenv("INFINIOP_ISA");
    return name && *name ? parse_isa("INFINIOP_ISA", name) : widest_isa();
}

const char *isa_name(Isa isa) { return kNames[int(isa)]; }

Isa parse_isa(const char *source, const char *name) {
    for (Isa isa : {Isa::kPortable, Isa::kAvx2, Isa::kAvx512}) {
        if (strcasecmp(name, isa_name(isa)) != 0) continue;
        require(isa <= widest_isa(), INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                "{} is \"{}\", but this {} nothing wider than {}", source, name,
                isa <= widest_of_processor() ? "build has" : "processor runs",
                isa_name(widest_isa()));
        return isa;
    }
    fail(kBadParam, "{} is \"{}\", expected portable, avx2 or avx512", source, name);
}

bool has_dot_product([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
    // Only recent compilers know AVX-VNNI by name. A virtual machine traps CPUID, so ask once.
    static const bool avx_vnni = [] {
        unsigned a, b, c, d;
        return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
    }();
    return isa == Isa::kAvx512 ? __builtin_cpu_supports("avx512vnni")
                               : isa == Isa::kAvx2 && avx_vnni;
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

void no_kernel_for(infiniDtype_t dtype) {
    fail(INFINI_STATUS_INTERNAL_ERROR, "the CPU has no kernel for dtype {}", dtype);
}

} // namespace infiniop::cpu
