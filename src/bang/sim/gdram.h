// A device's global memory. Its addresses lie beyond anything that the host can map, so the only
// way to the bytes is through `resolve`, and they are never reused, so stale pointers are caught.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace infiniop::sim {

class Gdram {
public:
    explicit Gdram(int device);

    static bool is_device_address(const void *address);

    void *allocate(size_t bytes);
    void free(void *address);
    size_t free_bytes() const;
    // Where the host keeps this range, which must lie within one block. `name` is for the message.
    std::byte *resolve(const char *name, const void *address, size_t bytes);

private:
    int device_;
    uintptr_t next_;
    size_t used_ = 0;
    std::map<uintptr_t, std::vector<std::byte>> blocks_;
};

} // namespace infiniop::sim
