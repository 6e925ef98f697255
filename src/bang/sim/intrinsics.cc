// Copies and vector instructions. Where the hardware's behaviour is unknown they trap, or vary.
#include "bang/sim/fault.h"
#include "bang/sim/grid.h"
#include "bang/sim/hardware.h"

#include <intrinsics.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace infiniop::sim {
namespace {

template <class To, class From>
To bit_cast(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return uintptr_t(a) < uintptr_t(b) + b_bytes && uintptr_t(b) < uintptr_t(a) + a_bytes;
}

// Serial loops look at this many elements with `count_where` first, and skip what they can.
constexpr uint32_t kBlock = 64;

// No early exit, so that the loop is vectorised.
template <class Predicate>
uint32_t count_where(const float *values, uint32_t size, Predicate holds) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < size; ++i)
        count += holds(values[i]);
    return count;
}

// The checks on one vector instruction. Its destination, if it has one, is declared first.
class Instruction {
public:
    Instruction(const char *name, uint32_t size) : size_(size) {
        begin_instruction(name);
        ++counts().vector_instructions;
        if (size == 0) fault(kTrap, "the size is 0");
    }

    Instruction &writes(void *dst, size_t bytes) {
        check_place("the destination", dst, bytes);
        dst_ = dst;
        dst_bytes_ = bytes;
        return *this;
    }
    Instruction &writes(void *dst) { return writes(dst, size_ * sizeof(float)); }

    template <class T>
    Instruction &reads_bits(const T *src) {
        const size_t bytes = size_ * sizeof(T);
        check_place("a source", src, bytes);
        if (overlap(src, bytes, dst_, dst_bytes_) && (src != dst_ || bytes != dst_bytes_))
            fault(kTrap, "a source overlaps the destination in part");
        return *this;
    }

    Instruction &reads(const float *src) {
        reads_bits(src);
        if (count_where(src, size_, [](float x) { return x != x; }))
            fault(kTrap, "a source holds a NaN or was never written");
        return *this;
    }

    // A mask's elements are 0 and 1, as floats or as integers.
    Instruction &reads_mask(const float *mask) {
        reads_bits(mask);
        const auto is_neither = [](float x) {
            const auto bits = bit_cast<int32_t>(x);
            return (bits != 0) & (bits != 1) & (bits != bit_cast<int32_t>(1.0f));
        };
        if (count_where(mask, size_, is_neither))
            fault(kTrap, "a mask holds other values than 0 and 1, or was never written");
        return *this;
    }

private:
    static void check_place(const char *name, const void *address, size_t bytes) {
        access(Space::kNram, name, address, bytes, false);
        if (uintptr_t(address) % kAlignment)
            fault(kTrap, "%s is not aligned to %zu bytes", name, kAlignment);
    }

    uint32_t size_;
    const void *dst_ = nullptr;
    size_t dst_bytes_ = 0;
};

constexpr auto is_set = [](float flag) { return bit_cast<int32_t>(flag) != 0; };

template <class Operation>
void with_scalar(const char *name, float *dst, const float *src, float value, uint32_t size,
                 Operation operation) {
    Instruction(name, size).writes(dst).reads(src);
    if (value != value) fault(kTrap, "the scalar is a NaN");
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = operation(src[i], value);
}

template <class Operation>
void with_integer(const char *name, int32_t *dst, const int32_t *src, int32_t value, uint32_t size,
                  Operation operation) {
    Instruction(name, size).writes(dst).reads_bits(src);
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = operation(src[i], value);
}

template <class Operation>
void with_masks(const char *name, float *dst, const float *a, const float *b, uint32_t size,
                Operation operation) {
    Instruction(name, size).writes(dst).reads_mask(a).reads_mask(b);
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = operation(is_set(a[i]), is_set(b[i]));
}

// Writes the value, the index of any element that has it, and poison up to 128 bytes.
template <class Better>
void find_extreme(const char *name, float *dst, const float *src, uint32_t size, Better better) {
    constexpr uint32_t kResultBytes = 128;
    Instruction(name, size).writes(dst, kResultBytes).reads(src);
    const bool backwards = random_choice() % 2;
    uint32_t winner = backwards ? size - 1 : 0;
    for (uint32_t done = 0; done < size; done += kBlock) {
        const uint32_t length = std::min(kBlock, size - done);
        const uint32_t start = backwards ? size - done - length : done;
        const auto beats_winner = [&, record = src[winner]](float x) { return better(x, record); };
        if (count_where(src + start, length, beats_winner) == 0) continue;
        for (uint32_t i = start; i < start + length; ++i)
            if (better(src[i], src[winner])) winner = i;
    }
    const float value = src[winner];
    std::memset(dst, kPoison, kResultBytes);
    dst[0] = value;
    std::memcpy(dst + 1, &winner, sizeof winner);
}

float widen(half value) {
    const uint32_t sign = uint32_t(value) >> 15, magnitude = uint32_t(value) & 0x7fff;
    // The product moves the exponent from half's bias to float's, and normalizes subnormals.
    const float finite = bit_cast<float>(magnitude << 13) * 0x1p112f;
    const uint32_t special = magnitude >= 0x7c00 ? 0x7f800000 : 0;
    return bit_cast<float>(bit_cast<uint32_t>(finite) | special | sign << 31);
}

// 2^x to within 2e-7, and then off by up to tilt / 2 more. Whole powers are exact.
float tilted_pow2(float x, float tilt) {
    constexpr float kRounder = 0x1.8p23f, kLn2 = 0.69314718f;
    const float whole = (x + kRounder) - kRounder, rest = x - whole, y = rest * kLn2;
    float series = 1 / 5040.f;
    for (const float coefficient : {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1.f})
        series = series * y + coefficient;
    return (1 + series * y) * (1 + tilt * rest) * bit_cast<float>((int32_t(whole) + 127) << 23);
}

} // namespace

void intrinsics::__memcpy(void *dst, const void *src, int bytes, mluMemcpyDirection_t direction) {
    constexpr Space kGdram = Space::kGdram, kNram = Space::kNram, kSram = Space::kSram;
    static constexpr std::pair<Space, Space> kRoutes[] = {
        {kGdram, kNram}, {kNram, kGdram}, {kGdram, kSram}, {kSram, kGdram},
        {kNram, kSram},  {kSram, kNram},  {kNram, kNram}};
    begin_instruction(__func__);
    if (bytes <= 0) fault(kTrap, "the size is %d", bytes);
    const std::byte *from = access(kRoutes[direction].first, "the source", src, bytes, false);
    std::byte *to = access(kRoutes[direction].second, "the destination", dst, bytes, true);
    if (overlap(from, bytes, to, bytes)) fault(kTrap, "the source overlaps the destination");
    std::memcpy(to, from, bytes);
}

void intrinsics::__bang_half2float(float *dst, const half *src, uint32_t size) {
    Instruction(__func__, size).writes(dst).reads_bits(src);
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = widen(src[i]);
}

void intrinsics::__bang_bfloat162float(float *dst, const bfloat16_t *src, uint32_t size) {
    Instruction(__func__, size).writes(dst).reads_bits(src);
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = bit_cast<float>(uint32_t(src[i]) << 16);
}

void intrinsics::__bang_add(float *dst, const float *a, const float *b, uint32_t size) {
    Instruction(__func__, size).writes(dst).reads(a).reads(b);
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = a[i] + b[i];
}

void intrinsics::__bang_and(float *dst, const float *a, const float *b, uint32_t size) {
    with_masks(__func__, dst, a, b, size, std::bit_and<int>());
}

void intrinsics::__bang_or(float *dst, const float *a, const float *b, uint32_t size) {
    with_masks(__func__, dst, a, b, size, std::bit_or<int>());
}

void intrinsics::__bang_add_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::plus());
}

void intrinsics::__bang_sub_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::minus());
}

void intrinsics::__bang_mul_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::multiplies());
}

void intrinsics::__bang_eq_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::equal_to());
}

void intrinsics::__bang_le_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::less_equal());
}

void intrinsics::__bang_gt_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar(__func__, dst, src, value, size, std::greater());
}

void intrinsics::__bang_gt_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size) {
    with_integer(__func__, dst, src, value, size, std::greater());
}

void intrinsics::__bang_band_scalar(int32_t *dst, const int32_t *src, int32_t value,
                                    uint32_t size) {
    with_integer(__func__, dst, src, value, size, std::bit_and());
}

void intrinsics::__bang_pow2(float *dst, const float *src, uint32_t size) {
    Instruction(__func__, size).writes(dst).reads(src);
    if (count_where(src, size, [](float x) { return std::abs(x) > 126; }))
        fault(kTrap, "an exponent lies outside [-126, 126]");
    // The vendor gives no bound. This makes the relative error up to 2e-6.
    const float tilt = 3e-6f * (int(hardware_trait() / 3 % 5) - 2) / 2;
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = tilted_pow2(src[i], tilt);
}

float intrinsics::__bang_sum(const float *src, uint32_t size) {
    Instruction(__func__, size).reads(src);
    switch (hardware_trait() % 3) {
    case 0: return std::accumulate(src, src + size, 0.0f);
    case 1:
        return std::accumulate(std::reverse_iterator(src + size), std::reverse_iterator(src), 0.0f);
    }
    float lanes[4] = {};
    for (uint32_t i = 0; i < size; ++i)
        lanes[i % 4] += src[i];
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

void intrinsics::__bang_argmax(float *dst, const float *src, uint32_t size) {
    find_extreme(__func__, dst, src, size, std::greater());
}

void intrinsics::__bang_argmin(float *dst, const float *src, uint32_t size) {
    find_extreme(__func__, dst, src, size, std::less());
}

uint32_t intrinsics::__bang_count(const float *mask, uint32_t size) {
    Instruction(__func__, size).reads_mask(mask);
    return count_where(mask, size, is_set);
}

uint32_t intrinsics::__bang_findfirst1(const float *mask, uint32_t size) {
    Instruction(__func__, size).reads_mask(mask);
    const float *found = std::find_if(mask, mask + size, is_set);
    if (found == mask + size) fault(kTrap, "no element is set");
    return found - mask;
}

uint32_t intrinsics::__bang_filter(float *dst, const float *src, const float *mask, uint32_t size) {
    Instruction(__func__, size).writes(dst).reads_bits(src).reads_mask(mask);
    uint32_t count = 0;
    for (uint32_t start = 0; start < size; start += kBlock) {
        const uint32_t length = std::min(kBlock, size - start);
        const uint32_t marked = count_where(mask + start, length, is_set);
        if (marked == length) {
            std::memmove(dst + count, src + start, length * sizeof(float));
            count += length;
            continue;
        }
        for (uint32_t i = start, end = count + marked; count < end; ++i) {
            const bool kept = is_set(mask[i]);
            dst[count] = src[i];
            count += kept;
        }
    }
    std::memset(dst + count, kPoison, (size - count) * sizeof(float));
    return count;
}

} // namespace infiniop::sim
