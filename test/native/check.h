/* Assertions for the C and C++ test programs. The first that fails ends the program. */
#ifndef CHECK_H
#define CHECK_H

#include <infinicore.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether a sanitizer is present, which owns malloc and the starting of threads. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

static inline void check(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, text, infiniLastError());
    _Exit(1);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) check((call) == INFINI_STATUS_SUCCESS, #call, __FILE__, __LINE__)

/* The call fails with INFINI_STATUS_<status>, and its message holds `words`. */
#define REFUSED(call, status, words)                                                               \
    do {                                                                                           \
        infiniSetLastError("");                                                                    \
        check((call) == INFINI_STATUS_##status && strstr(infiniLastError(), words),                \
              #call " gives " #status " and " #words, __FILE__, __LINE__);                         \
    } while (0)

#endif
