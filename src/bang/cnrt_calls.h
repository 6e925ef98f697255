// Calling CNRT, or the simulator that stands in its place.
#pragma once

#include "core/error.h"

#include <cnrt.h>

#include <exception>

namespace infiniop::bang {

inline void check_cnrt(const char *call, cnrtRet_t code) {
    if (code == cnrtSuccess) return;
    const bool callers_fault = code == cnrtErrorArgsInvalid;
    fail(callers_fault ? kBadParam : INFINI_STATUS_INTERNAL_ERROR, "{} failed with code {}: {}",
         call, int(code), cnrtGetErrorStr(code));
}

#define INFINIOP_CNRT(function, ...) ::infiniop::bang::check_cnrt(#function, function(__VA_ARGS__))

// CNRT's releases have one to three names for the asynchronous copy, with the same arguments, and
// announce the end of the older ones. The newest that this release has wins overload resolution.
template <int version>
struct Newest : Newest<version - 1> {};
template <>
struct Newest<1> {};

template <class... Arguments>
auto memcpy_async(Newest<3>, Arguments... all) -> decltype(cnrtMemcpyAsync_V3(all...)) {
    return cnrtMemcpyAsync_V3(all...);
}
template <class... Arguments>
auto memcpy_async(Newest<2>, Arguments... all) -> decltype(cnrtMemcpyAsync_V2(all...)) {
    return cnrtMemcpyAsync_V2(all...);
}
template <class... Arguments>
auto memcpy_async(Newest<1>, Arguments... all) -> decltype(cnrtMemcpyAsync(all...)) {
    return cnrtMemcpyAsync(all...);
}

inline void copy_in_queue(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                          cnrtMemTransDir_t direction) {
    check_cnrt("cnrtMemcpyAsync", memcpy_async(Newest<3>(), dst, src, bytes, queue, direction));
}

// Makes a device the thread's current one until the scope ends.
class DeviceScope {
public:
    explicit DeviceScope(int id) : id_(id) {
        INFINIOP_CNRT(cnrtGetDevice, &previous_);
        if (previous_ != id_) INFINIOP_CNRT(cnrtSetDevice, id_);
    }
    // A failure to switch back is reported, unless another is already on its way.
    ~DeviceScope() noexcept(false) {
        if (previous_ == id_) return;
        const cnrtRet_t code = cnrtSetDevice(previous_);
        if (std::uncaught_exceptions() == 0) check_cnrt("cnrtSetDevice", code);
    }
    DeviceScope(const DeviceScope &) = delete;

private:
    int id_, previous_;
};

} // namespace infiniop::bang
