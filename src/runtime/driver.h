// What infinirt needs from one type of device. Arguments arrive checked, and sizes are never 0.
#pragma once

#include "core/error.h"

#include <infinirt.h>

namespace infiniop {

struct MemoryInfo {
    size_t free_bytes, total_bytes;
};

// Whether a call waits for its work, or else the stream that the work joins.
struct Sync {
    bool blocking;
    infinirtStream_t stream;
};

class Driver {
public:
    virtual int device_count() const = 0;
    // Completes "there is none, because ...".
    virtual const char *why_absent() const { return "no such device is installed"; }
    virtual const char *device_name(int id) const = 0;
    virtual MemoryInfo memory_info(int id) const = 0;
    virtual void select(int id) const = 0;
    virtual void synchronize() const = 0;

    virtual infinirtStream_t create_stream() const = 0;
    virtual void destroy_stream(infinirtStream_t stream) const = 0;
    virtual void synchronize_stream(infinirtStream_t stream) const = 0;
    virtual void wait_event(infinirtStream_t stream, void *event) const = 0;

    virtual void *create_event() const = 0;
    virtual void destroy_event(void *event) const = 0;
    virtual void record_event(void *event, infinirtStream_t stream) const = 0;
    virtual bool event_done(void *event) const = 0;
    virtual void synchronize_event(void *event) const = 0;
    virtual float milliseconds_between(void *start, void *end) const = 0;

    virtual void *allocate(size_t size) const = 0;
    virtual void *allocate_host(size_t size) const = 0;
    virtual void free(void *block) const = 0;
    virtual void free_host(void *block) const = 0;
    virtual void copy(void *dst, const void *src, size_t size, infinirtMemcpyKind_t kind,
                      Sync sync) const = 0;
    virtual void fill(void *dst, int byte, size_t size, Sync sync) const = 0;

protected:
    // Drivers are never destroyed, so that they still work while the process exits.
    ~Driver() = default;
};

const Driver &cpu_driver();
const Driver &bang_driver();

} // namespace infiniop
