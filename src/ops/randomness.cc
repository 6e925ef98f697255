#include "ops/randomness.h"

#include <sys/random.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

namespace infiniop {
namespace {

struct Counter {
    uint32_t words[4];
};

// Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
constexpr Counter philox(Counter counter, uint64_t key) {
    auto low_key = uint32_t(key), high_key = uint32_t(key >> 32);
    for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
        const auto &in = counter.words;
        const uint64_t first = uint64_t(0xd2511f53) * in[0], second = uint64_t(0xcd9e8d57) * in[2];
        counter = {{uint32_t(second >> 32) ^ in[1] ^ low_key, uint32_t(second),
                    uint32_t(first >> 32) ^ in[3] ^ high_key, uint32_t(first)}};
    }
    return counter;
}

constexpr bool operator==(Counter a, Counter b) {
    return a.words[0] == b.words[0] && a.words[1] == b.words[1] && a.words[2] == b.words[2] &&
           a.words[3] == b.words[3];
}

// The known answers published with Random123.
static_assert(philox({}, 0) == Counter{{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}});
static_assert(philox({{~0u, ~0u, ~0u, ~0u}}, ~0ull) ==
              Counter{{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}});
static_assert(philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822) ==
              Counter{{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}});

} // namespace

uint64_t seed_from(int32_t random_source, uint64_t seed) {
    if (random_source != INFINIOP_RANDOM_FRESH) return seed;
    // Asking the system each time leaves no state for a forked child to share with its parent.
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
    // A sandbox may forbid that. Philox needs its keys only to differ.
    static std::atomic<uint64_t> calls{0};
    const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
    return (now + ++calls) ^ uint64_t(getpid()) << 40;
}

float uniform_at(uint64_t seed, uint64_t step, Purpose purpose) {
    const Counter counter = {{uint32_t(step), uint32_t(step >> 32), uint32_t(purpose), 0}};
    return float(philox(counter, seed).words[0] >> 8) * 0x1p-24f;
}

} // namespace infiniop

float infiniopSeededUniform(uint64_t seed, uint64_t step) {
    return infiniop::uniform_at(seed, step, infiniop::Purpose::kSample);
}
