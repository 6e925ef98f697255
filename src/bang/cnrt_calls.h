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
