// Replaces glibc's allocation functions with ones that count, on every thread.
#pragma once

#include <infinicore.h>

#include <atomic>
#include <cerrno>

static std::atomic<long> allocations;

extern "C" {

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

__export void *malloc(size_t size) noexcept {
    ++allocations;
    return __libc_malloc(size);
}

__export void *calloc(size_t count, size_t size) noexcept {
    ++allocations;
    return __libc_calloc(count, size);
}

__export void *realloc(void *block, size_t size) noexcept {
    ++allocations;
    return __libc_realloc(block, size);
}

__export void *aligned_alloc(size_t alignment, size_t size) noexcept {
    ++allocations;
    return __libc_memalign(alignment, size);
}

__export int posix_memalign(void **block, size_t alignment, size_t size) noexcept {
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

} // extern "C"
