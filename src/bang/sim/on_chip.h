// A core's NRAM or a cluster's SRAM: the arrays that a kernel has declared there.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace infiniop::sim {

class OnChipMemory {
public:
    explicit OnChipMemory(const char *kind) : kind_(kind) {}

    // Forgets the arrays of the previous task or job, and takes the size of the present card's.
    void reset(size_t bytes);
    // A new array is poisoned. Declaring it again, as another task or call does, finds it.
    void *declare(const char *name, size_t bytes);
    // The range must lie within one array. `name` is for the message.
    void check(const char *name, const void *address, size_t bytes) const;
    // Scalar stores are not seen as they happen, but those just past an array leave a trace.
    void check_fences() const;

private:
    struct Array {
        const char *name;
        std::byte *start;
        size_t bytes;
    };

    const char *kind_;
    size_t capacity_ = 0, declared_ = 0;
    std::unique_ptr<std::byte[]> storage_;
    std::vector<Array> arrays_;
};

} // namespace infiniop::sim
