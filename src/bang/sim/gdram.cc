#include "bang/sim/gdram.h"

#include "bang/sim/fault.h"
#include "bang/sim/hardware.h"

namespace infiniop::sim {
namespace {

// Linux maps nothing above 2^48 unless it is asked to, and AArch64 ignores the bits from 56 up.
constexpr uintptr_t kDeviceSpan = uintptr_t(1) << 53;
// Between blocks, so that an overrun does not land in the next one.
constexpr size_t kGap = 1 << 20;

} // namespace

Gdram::Gdram(int device) : device_(device), next_((device + 1) * kDeviceSpan + kGap) {}

bool Gdram::is_device_address(const void *address) {
    return uintptr_t(address) - kDeviceSpan < kDevices * kDeviceSpan;
}

size_t Gdram::free_bytes() const { return kGdramBytes - used_; }

void *Gdram::allocate(size_t bytes) {
    if (bytes == 0) fault(kBadCall, "the size is 0");
    if (bytes > free_bytes())
        fault(cnrtErrorNoMem, "%zu bytes are more memory than is available", bytes);
    const uintptr_t address = next_;
    blocks_.try_emplace(address, bytes, std::byte(kPoison));
    next_ += bytes / kAlignment * kAlignment + kGap;
    used_ += bytes;
    return reinterpret_cast<void *>(address);
}

void Gdram::free(void *address) {
    const auto block = blocks_.find(uintptr_t(address));
    if (block == blocks_.end()) fault(kBadCall, "%p is no block of device %d", address, device_);
    used_ -= block->second.size();
    blocks_.erase(block);
}

std::byte *Gdram::resolve(const char *name, const void *address, size_t bytes) {
    if (!is_device_address(address))
        fault(kBadCall, "%s is at %p, which is not device memory", name, address);
    if (auto after = blocks_.upper_bound(uintptr_t(address)); after != blocks_.begin()) {
        auto &[start, block] = *--after;
        const size_t offset = uintptr_t(address) - start;
        if (offset < block.size()) {
            if (bytes <= block.size() - offset) return block.data() + offset;
            fault(kBadCall, "%s overruns its block: %zu bytes at offset %zu of %zu", name, bytes,
                  offset, block.size());
        }
    }
    fault(kBadCall, "%s is at %p, in no live block of device %d", name, address, device_);
}

} // namespace infiniop::sim
