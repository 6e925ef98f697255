#pragma once

#include <cstdint>

namespace infiniop {

// Kernels assume round-to-nearest, subnormals and masked traps. A host may have set otherwise
// (-ffast-math and torch.set_flush_denormal do); it gets its own mode back when the call ends.
class DefaultFloatMode {
public:
    DefaultFloatMode() : saved_(read()) {
        if (differs()) write(kDefault);
    }
    ~DefaultFloatMode() {
        if (differs()) write(saved_);
    }
    DefaultFloatMode(const DefaultFloatMode &) = delete;

private:
#if defined(__x86_64__)
    // MXCSR, whose low six bits are sticky flags.
    using Word = uint32_t;
    static constexpr Word kDefault = 0x1f80, kFlags = 0x3f;
    static Word read() { return __builtin_ia32_stmxcsr(); }
    static void write(Word mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
    using Word = uint64_t;
    static constexpr Word kDefault = 0, kFlags = 0;
    static Word read() {
        Word mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void write(Word mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
    using Word = uint32_t;
    static constexpr Word kDefault = 0, kFlags = 0;
    static Word read() { return kDefault; }
    static void write(Word) {}
#endif
    bool differs() const { return (saved_ & ~kFlags) != kDefault; }

    Word saved_;
};

} // namespace infiniop
