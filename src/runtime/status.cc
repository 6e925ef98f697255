#include <infinicore.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

// Plain storage: a thread-local with a destructor would allocate on first use.
thread_local char last_error[512];

bool logs() {
    const char *setting = std::getenv("INFINIOP_LOG");
    return setting && *setting && std::strcmp(setting, "0") != 0;
}

} // namespace

const char *infiniVersion(void) { return INFINI_VERSION; }

const char *infiniLastError(void) { return last_error; }

void infiniSetLastError(const char *message) {
    const size_t length = message ? strnlen(message, sizeof last_error - 1) : 0;
    if (length) std::memmove(last_error, message, length);
    last_error[length] = '\0';
    if (length && logs()) std::fprintf(stderr, "infiniop: %s\n", last_error);
}

const char *infiniStatusName(infiniStatus_t status) {
#define NAME(enumerator)                                                                           \
    case enumerator: return #enumerator
    switch (status) {
        NAME(INFINI_STATUS_SUCCESS);
        NAME(INFINI_STATUS_INTERNAL_ERROR);
        NAME(INFINI_STATUS_NOT_IMPLEMENTED);
        NAME(INFINI_STATUS_BAD_PARAM);
        NAME(INFINI_STATUS_NULL_POINTER);
        NAME(INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED);
        NAME(INFINI_STATUS_DEVICE_NOT_FOUND);
        NAME(INFINI_STATUS_DEVICE_NOT_INITIALIZED);
        NAME(INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED);
        NAME(INFINI_STATUS_BAD_TENSOR_DTYPE);
        NAME(INFINI_STATUS_BAD_TENSOR_SHAPE);
        NAME(INFINI_STATUS_BAD_TENSOR_STRIDES);
        NAME(INFINI_STATUS_INSUFFICIENT_WORKSPACE);
    }
#undef NAME
    return "unknown status";
}
