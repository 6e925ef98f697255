// Counts the allocations of every thread, and makes chosen allocations and thread starts fail.
#pragma once

#include "owned.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <new>
#include <utility>

static std::atomic<long> allocations, live_blocks;
// The allocations whose number, counted from 1, is in this range fail.
static std::atomic<long> first_failing{0}, last_failing{0};
static int starts_until_failure = -1;

// Returns once the thread runs, since a sanitizer allocates on it before that.
extern "C" __export int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                       void *(*run)(void *), void *argument) noexcept {
    static const auto real =
        reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
    if (starts_until_failure == 0) return EAGAIN;
    if (starts_until_failure > 0) --starts_until_failure;
    struct Start {
        void *(*run)(void *), *argument;
        std::atomic<bool> taken;
    } start{run, argument, {false}};
    const auto enter = [](void *erased) {
        auto &[body, data, taken] = *static_cast<Start *>(erased);
        const auto [own_body, own_data] = std::pair(body, data);
        taken = true;
        return own_body(own_data);
    };
    const int error = real(thread, attributes, enter, &start);
    while (!error && !start.taken)
        sched_yield();
    return error;
}

#if SANITIZED

// The sanitizer keeps its malloc, and reports each call. So only `new` can be made to fail.
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t),
                                                         void (*)(const void *));

[[gnu::constructor]] static void watch_allocations() {
    CHECK(__sanitizer_install_malloc_and_free_hooks(
        [](const void *, size_t) {
            ++allocations;
            ++live_blocks;
        },
        [](const void *block) { live_blocks -= block != nullptr; }));
}

__export void *operator new(size_t size) {
    static const auto real = reinterpret_cast<void *(*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
    const long number = allocations + 1;
    if (number < first_failing || number > last_failing) return real(size);
    ++allocations;
    throw std::bad_alloc();
}

#else

template <class Allocate>
static void *counted(Allocate allocate, bool is_new = true) {
    const long number = ++allocations;
    if (number >= first_failing && number <= last_failing) {
        errno = ENOMEM;
        return nullptr;
    }
    void *block = allocate();
    live_blocks += block && is_new;
    return block;
}

// These replace glibc's.
extern "C" {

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
    if (!made) return ENOMEM;
    *block = made;
    return 0;
}

__export void free(void *block) noexcept {
    live_blocks -= block != nullptr;
    __libc_free(block);
}

} // extern "C"

#endif

// `attempt` makes something, frees whatever it got, and returns the first failure.
template <class Attempt>
void fail_each_allocation(const char *name, const Attempt &attempt) {
    OK(attempt()); // Whatever is made once and kept is made here.
    int refusals = 0;
    for (const bool for_good : {false, true}) {
        for (long first = 1;; ++first) {
            const long before = live_blocks;
            infiniSetLastError("");
            allocations = 0;
            first_failing = first;
            last_failing = for_good ? LONG_MAX : first;
            const infiniStatus_t status = attempt();
            last_failing = 0;
            check(live_blocks == before, "nothing leaks", name, int(first));
            if (allocations < first) {
                OK(status);
                break;
            }
            // It may do without, as it does without a cgroup file that it cannot open.
            if (!status) continue;
            check(status == INFINI_STATUS_INTERNAL_ERROR && strstr(infiniLastError(), "memory"),
                  "the status tells why", name, int(first));
            ++refusals;
        }
    }
    check(refusals > 0, "some allocation failed", name, 0);
}

// The same for a Create call, which writes `desc`.
template <class Create>
void fail_each_creation(const char *name, infiniopOperatorDescriptor_t &desc,
                        const Create &create) {
    fail_each_allocation(name, [&] {
        desc = nullptr;
        const infiniStatus_t status = create();
        CHECK(!desc == (status != INFINI_STATUS_SUCCESS));
        infiniopDestroyDescriptor(desc);
        return status;
    });
}
