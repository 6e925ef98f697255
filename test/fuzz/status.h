// What every call promises when it fails.
#pragma once

#include "../native/check.h"

#include <cctype>
#include <string>

namespace fuzz {

// Aborts, where CHECK exits, so that libFuzzer keeps the input.
inline void expect(bool holds, const char *call, const char *promise) {
    if (holds) return;
    fprintf(stderr, "%s: expected %s\nlast error: %s\n", call, promise, infiniLastError());
    abort();
}

// A message has Python's name: rms_norm for RMSNorm.
inline std::string letters(const char *text) {
    std::string kept;
    for (; *text && *text != ':'; ++text)
        if (*text != '_') kept += char(std::tolower(*text));
    return kept;
}

// Whether `status` is a success. A failure has left a new message that starts with `call`.
inline bool succeeded(const char *call, infiniStatus_t status) {
    if (status == INFINI_STATUS_SUCCESS) return true;
    const char *message = infiniLastError(), *reason = strstr(message, ": ");
    expect(letters(message) == letters(call), call, "a message that names the call");
    expect(reason && reason[2] && !strstr(reason, "{}"), call, "a whole reason in the message");
    expect(status != INFINI_STATUS_INTERNAL_ERROR || strstr(reason, "more memory"), call,
           "a status that blames an argument");
    return false;
}

#define SUCCEEDS(name, call)                                                                       \
    fuzz::succeeded(name, [&] {                                                                    \
        infiniSetLastError("");                                                                    \
        return call;                                                                               \
    }())

} // namespace fuzz
