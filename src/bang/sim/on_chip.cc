#include "bang/sim/on_chip.h"

#include "bang/sim/fault.h"
#include "bang/sim/hardware.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace infiniop::sim {
namespace {

// Poison after each array. The fences take the place of what the compiler keeps.
constexpr size_t kFenceBytes = 256, kMaxArrays = kCompilerBytes / kFenceBytes - 1;

} // namespace

void OnChipMemory::reset(size_t bytes) {
    if (capacity_ != bytes - kCompilerBytes) storage_.reset(new std::byte[bytes]);
    capacity_ = bytes - kCompilerBytes;
    arrays_.clear();
    declared_ = 0;
}

void *OnChipMemory::declare(const char *name, size_t bytes) {
    for (const Array &array : arrays_)
        if (array.name == name && array.bytes == bytes) return array.start;
    if (bytes > capacity_ - declared_ || arrays_.size() == kMaxArrays)
        fault(kTrap, "%s overflows %s: it takes %zu bytes, and %zu of %zu are left", name, kind_,
              bytes, capacity_ - declared_, capacity_);
    std::byte *start = storage_.get() + -uintptr_t(storage_.get()) % kAlignment + declared_ +
                       arrays_.size() * kFenceBytes;
    std::memset(start, kPoison, bytes + kFenceBytes);
    arrays_.push_back({name, start, bytes});
    declared_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return start;
}

void OnChipMemory::check(const char *name, const void *address, size_t bytes) const {
    for (const Array &array : arrays_) {
        const size_t offset = uintptr_t(address) - uintptr_t(array.start);
        if (offset >= array.bytes + kFenceBytes) continue;
        if (offset + bytes <= array.bytes) return;
        fault(kTrap, "%s overruns the %s array %s: %zu bytes at offset %zu of %zu", name, kind_,
              array.name, bytes, offset, array.bytes);
    }
    fault(kTrap, "%s is at %p, which is not in %s", name, address, kind_);
}

void OnChipMemory::check_fences() const {
    for (const Array &array : arrays_) {
        const std::byte *fence = array.start + array.bytes;
        if (std::count(fence, fence + kFenceBytes, std::byte(kPoison)) != kFenceBytes)
            fault(kTrap, "a scalar store overran the %s array %s", kind_, array.name);
    }
}

} // namespace infiniop::sim
