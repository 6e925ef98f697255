// Memory of an exact size, which knows what it held before a call.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

// Null in a program without AddressSanitizer, where only writes to the margins are noticed.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void *, size_t);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void *, size_t);

namespace fuzz {

class Block {
public:
    // It starts `phase` bytes into a cache line.
    Block(size_t size, size_t phase)
        : bytes_(size + 3 * kLine, 0xa5), size_(size),
          start_(kLine + (phase - uintptr_t(bytes_.data())) % kLine) {}

    uint8_t *data() { return bytes_.data() + start_; }

    void remember() { before_ = bytes_; }
    void restore(const Block &copy) {
        std::memcpy(bytes_.data(), copy.bytes_.data(), bytes_.size());
    }
    // Takes these bytes out of the comparison.
    void excuse(const uint8_t *at, size_t size) {
        std::memcpy(&before_[at - bytes_.data()], at, size);
    }
    bool unchanged() const { return bytes_ == before_; }

    void fence(bool closed) {
        const auto mark = closed ? __asan_poison_memory_region : __asan_unpoison_memory_region;
        if (!mark) return;
        mark(bytes_.data(), start_);
        mark(data() + size_, bytes_.size() - start_ - size_);
    }

private:
    static constexpr size_t kLine = 64;

    std::vector<uint8_t> bytes_, before_;
    size_t size_, start_;
};

} // namespace fuzz
