// The fuzzer's input, read as a series of choices. Zeros, which follow its end, choose what is
// plain and valid, so that a short input is a call that runs.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace fuzz {

// SplitMix64, for data too long to take from the input.
struct Random {
    uint64_t operator()() {
        state += 0x9e3779b97f4a7c15;
        uint64_t z = state;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return z ^ z >> 31;
    }
    double uniform() { return double((*this)() >> 11) * 0x1p-53; }

    uint64_t state;
};

constexpr double kOddReals[] = {
    0,       -0.0,    1,       -1,       0.5,          65504,    65520,    0x1p24,  0x1p31,
    -0x1p31, 0x1p53,  0x1p63,  -0x1p63,  0x1p64,       1e-30,    1e30,     FLT_MIN, FLT_TRUE_MIN,
    FLT_MAX, DBL_MAX, DBL_MIN, -FLT_MAX, DBL_TRUE_MIN, -DBL_MAX, INFINITY, NAN,     -INFINITY};

class Choices {
public:
    Choices(const uint8_t *data, size_t size) : next_(data), end_(data + size) {}

    bool exhausted() const { return next_ == end_; }

    uint64_t bytes(int count) {
        uint64_t value = 0;
        for (int i = 0; i < count && !exhausted(); ++i)
            value |= uint64_t(*next_++) << 8 * i;
        return value;
    }
    uint64_t below(uint64_t n) {
        if (n <= 1) return 0;
        if (n <= 256) return bytes(1) % n;
        return bytes(n <= 65536 ? 2 : 4) % n;
    }
    bool one_in(unsigned n) { return bytes(1) >= 256 - 256 / n; }
    // For a choice that is likely to get the call refused. A call makes some twenty of them.
    bool rarely() { return one_in(64); }

    template <class T>
    T pick(std::initializer_list<T> options) {
        return options.begin()[below(options.size())];
    }
    template <class T, size_t kCount>
    const T &pick(const T (&options)[kCount]) {
        return options[below(kCount)];
    }

    // At or beside a limit of the library or of an integer type.
    uint64_t huge() {
        const uint64_t limit = pick({1ull << 24, 1ull << 28, 1ull << 31, 1ull << 32, 1ull << 40,
                                     1ull << 48, 1ull << 53, 1ull << 56, 1ull << 63, 0ull});
        return limit + pick({0, -1, 1, -256});
    }
    int64_t any_integer() {
        if (one_in(2)) return int8_t(bytes(1));
        if (one_in(4)) return bytes(8);
        return one_in(4) ? -huge() : huge();
    }
    double any_real() {
        if (!one_in(4)) return pick(kOddReals);
        const uint64_t bits = bytes(8);
        double value;
        std::memcpy(&value, &bits, sizeof value);
        return value;
    }

    // A parameter: `valid`, or now and then anything.
    int64_t integer(int64_t valid) { return rarely() ? any_integer() : valid; }
    double real(double valid) { return rarely() ? any_real() : valid; }
    template <class T>
    T *or_null(T *valid) {
        return rarely() ? nullptr : valid;
    }
    double fraction() {
        return one_in(4) ? pick({0.0, 1.0, 1 - 0x1p-24, 1e-7, 1e-45}) : (below(255) + 1) / 256.0;
    }

private:
    const uint8_t *next_, *end_;
};

} // namespace fuzz
