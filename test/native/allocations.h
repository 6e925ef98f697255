// Replaces glibc's allocation functions with ones that count, and can fail, on every thread.
#pragma once

#include "check.h"

#include <atomic>
#include <cerrno>

static std::atomic<long> allocations, live_blocks;
// The allocations whose number, counted from 1, is in this range fail.
static std::atomic<long> first_failing{0}, last_failing{0};

template <class Allocate>
static void *counted(Allocate allocate, bool is_new = true) {
    const long number = ++allocations;
    if (number >= first_failing && number <= last_failing) return errno = ENOMEM, nullptr;
    void *block = allocate();
    live_blocks += block && is_new;
    return block;
}

extern "C" {
#if SANITIZED

// A sanitizer has its own malloc, which calls this.
__export void __sanitizer_malloc_hook(const volatile void *, size_t) { ++allocations; }

#else

// The functions below replace glibc's.
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

__export void *malloc(size_t size) noexcept {
    return counted([=] { return __libc_malloc(size); });
}

__export void *calloc(size_t count, size_t size) noexcept {
    return counted([=] { return __libc_calloc(count, size); });
}

__export void *realloc(void *block, size_t size) noexcept {
    return counted([=] { return __libc_realloc(block, size); }, !block);
}

__export void *aligned_alloc(size_t alignment, size_t size) noexcept {
    return counted([=] { return __libc_memalign(alignment, size); });
}

__export int posix_memalign(void **block, size_t alignment, size_t size) noexcept {
    void *made = aligned_alloc(alignment, size);
    return made ? *block = made, 0 : ENOMEM;
}

__export void free(void *block) noexcept {
    live_blocks -= block != nullptr;
    __libc_free(block);
}

#endif
} // extern "C"
