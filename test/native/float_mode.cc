// Results do not depend on the caller's floating-point mode, and the caller keeps that mode.
#include "batch.h"

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace {

// Rounding upward, with traps and without subnormals where the processor offers that.
void enter_hostile_mode() {
    CHECK(fesetround(FE_UPWARD) == 0);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
#ifdef __x86_64__
    constexpr unsigned kFlushToZero = 0x8000, kDenormalsAreZero = 0x40;
    _mm_setcsr(_mm_getcsr() | kFlushToZero | kDenormalsAreZero);
#endif
}

unsigned current_mode() {
#ifdef __x86_64__
    return _mm_getcsr() & ~_MM_EXCEPT_MASK;
#else
    return fegetround();
#endif
}

} // namespace

int main() {
    // The pool's threads start here, and must not inherit the mode.
    enter_hostile_mode();
    {
        infiniopOperatorDescriptor_t desc;
        const Described row({1 << 18});
        const std::vector<uint32_t> smallest(1 << 18, 1);
        std::vector<uint32_t> sums(smallest.size());
        OK(infiniopCreateAddDescriptor(Threads(2), &desc, row, row, row));
        OK(infiniopAdd(desc, nullptr, 0, sums.data(), smallest.data(), smallest.data(), nullptr));
        CHECK(sums == std::vector<uint32_t>(sums.size(), 2));
        OK(infiniopDestroyDescriptor(desc));
    }
    CHECK(fesetenv(FE_DFL_ENV) == 0);

    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        for (float scale : {1.0f, 1e-41f}) {
            const Batch batch(isa, 2, scale);
            const std::vector<int32_t> expected = batch.tokens();
            enter_hostile_mode();
            const unsigned mode = current_mode();
            CHECK(batch.tokens() == expected);
            CHECK(current_mode() == mode);
            CHECK(fesetenv(FE_DFL_ENV) == 0);
        }
    }
}
