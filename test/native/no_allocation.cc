// A run allocates nothing, on any thread, even the first time. This program replaces glibc's
// allocation functions with ones that count.
#include "batch.h"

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

int main() {
    // The counter must see the library's allocations, or the rest proves nothing.
    infiniopHandle_t handle;
    allocations = 0;
    OK(infiniopCreateHandle(&handle));
    CHECK(allocations > 0);
    OK(infiniopDestroyHandle(handle));

    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        for (int threads : {1, 4}) {
            const Batch batch(isa, threads);
            Batch::Buffers buffers(batch);
            allocations = 0;
            for (int repeat = 0; repeat < 5; ++repeat)
                batch.run(buffers);
            CHECK(allocations == 0);
        }
    }
}
