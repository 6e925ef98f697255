// Copies and vector instructions. Where the hardware's behaviour is unknown they trap, or vary.
#include "bang/sim/fault.h"
#include "bang/sim/grid.h"
#include "bang/sim/hardware.h"

#include <intrinsics.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

// The BANG tests spend their time in the functions with this mark, which use AVX2 where they can.
// They must not throw, which GCC assumes of a clone. The choice is made as the library loads,
// before a sanitizer is ready for it.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) &&                \
    !defined(__SANITIZE_THREAD__)
#define WIDE_LOOPS [[gnu::target_clones("avx2", "default"), gnu::flatten]]
#else
#define WIDE_LOOPS
#endif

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
template <class T, class Predicate>
WIDE_LOOPS uint32_t count_where(const T *values, uint32_t size, Predicate holds) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < size; ++i)
        count += holds(values[i]);
    return count;
}

template <class T, class Element>
WIDE_LOOPS void generate(T *dst, uint32_t size, Element element) {
    for (uint32_t i = 0; i < size; ++i)
        dst[i] = element(i);
}

// What float instructions make of these is not documented.
constexpr auto is_nan = [](float x) { return x != x; };
constexpr auto is_unordered = [](float x) {
    const auto bits = bit_cast<int32_t>(x), magnitude = bits & 0x7fffffff;
    return (magnitude > 0x7f800000) | ((magnitude < 0x00800000) & (bits != 0));
};

// What an instruction does with a source, and so which values that may hold.
enum class Use { kBits, kArithmetic, kComparison, kMask };

template <Use use, class T>
void check_values(const char *name, const T *values, uint32_t size) {
    if constexpr (use == Use::kMask) {
        const auto is_neither = [one = bit_cast<int32_t>(T(1))](T x) {
            return (bit_cast<int32_t>(x) != 0) & (bit_cast<int32_t>(x) != one);
        };
        if (count_where(values, size, is_neither))
            fault(kTrap,
                  "a mask holds other values than 0 and 1 of its type, or was never written");
    } else if constexpr (use != Use::kBits && std::is_same_v<T, float>) {
        if (use == Use::kComparison && count_where(values, size, is_unordered) == 0) return;
        if (count_where(values, size, is_nan))
            fault(kTrap, "%s holds a NaN or was never written", name);
        if (use == Use::kComparison)
            fault(kTrap, "%s holds a subnormal or -0, whose order is not promised", name);
    }
}

// The checks on one vector instruction. Its destination, if it has one, is declared first.
class Instruction {
public:
    Instruction(const char *name, uint32_t size) : size_(size) {
        begin_instruction(name);
        ++counts().vector_instructions;
        if (size == 0) fault(kTrap, "the size is 0");
    }
    ~Instruction() {
        if (dst_) withhold(dst_, dst_bytes_);
    }

    Instruction &writes(void *dst, size_t bytes) {
        check_place("the destination", dst, bytes);
        dst_ = dst;
        dst_bytes_ = bytes;
        return *this;
    }
    Instruction &writes(void *dst) { return writes(dst, size_ * sizeof(float)); }

    // Only the first source may be the destination.
    template <Use use, class T>
    Instruction &reads(const T *src) {
        const size_t bytes = size_ * sizeof(T);
        check_place("a source", src, bytes);
        if (overlap(src, bytes, dst_, dst_bytes_)) {
            if (src != dst_ || bytes != dst_bytes_)
                fault(kTrap, "a source overlaps the destination in part");
            if (sources_ > 0) fault(kTrap, "the destination is a later source than the first");
        }
        ++sources_;
        check_values<use>("a source", src, size_);
        return *this;
    }

private:
    static void check_place(const char *name, const void *address, size_t bytes) {
        access(Space::kNram, name, address, bytes, false);
        if (uintptr_t(address) % kAlignment)
            fault(kTrap, "%s is not aligned to %zu bytes", name, kAlignment);
    }

    uint32_t size_;
    void *dst_ = nullptr;
    size_t dst_bytes_ = 0;
    int sources_ = 0;
};

constexpr auto is_set = [](auto flag) { return bit_cast<int32_t>(flag) != 0; };

template <Use use, class T, class Operation>
void with_scalar(const char *name, T *dst, const T *src, T value, uint32_t size,
                 Operation operation) {
    Instruction instruction(name, size);
    instruction.writes(dst).template reads<use>(src);
    check_values<use>("the scalar", &value, 1);
    generate(dst, size, [=](uint32_t i) { return operation(src[i], value); });
}

template <Use use, class T, class Operation>
void with_vector(const char *name, T *dst, const T *a, const T *b, uint32_t size,
                 Operation operation) {
    Instruction instruction(name, size);
    instruction.writes(dst).template reads<use>(a).template reads<use>(b);
    generate(dst, size, [=](uint32_t i) { return operation(a[i], b[i]); });
}

// GCC vectorises this choice, but not a conversion from bool to float.
template <class T, class Relation>
void compare(const char *name, T *dst, const T *src, T value, uint32_t size, Relation holds) {
    with_scalar<Use::kComparison>(name, dst, src, value, size,
                                  [=](T a, T b) { return holds(a, b) ? T(1) : T(0); });
}

// Float arithmetic, as the present card does it.
template <class Operation>
auto on_card(Operation operation) {
    using Limits = std::numeric_limits<float>;
    const float limit = running_card().saturates ? Limits::max() : Limits::infinity();
    return [=](float a, float b) {
        const float exact = operation(a, b), capped = exact > limit ? limit : exact;
        return capped < -limit ? -limit : capped;
    };
}

// Unsigned, so that it wraps.
template <class Operation>
auto wrapping(Operation operation) {
    return [=](uint32_t a, uint32_t b) { return int32_t(operation(a, b)); };
}

template <class T>
uint32_t count_set(const T *mask, uint32_t size) {
    Instruction("__bang_count", size).reads<Use::kMask>(mask);
    return count_where(mask, size, is_set);
}

// Writes the value, the index of any element that has it, and poison up to 128 bytes.
template <class Better>
void find_extreme(const char *name, float *dst, const float *src, uint32_t size, Better better) {
    constexpr uint32_t kResultBytes = 128;
    Instruction instruction(name, size);
    instruction.writes(dst, kResultBytes).reads<Use::kComparison>(src);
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

// Returns how many it has copied. The mask becomes a word of bits at a time, which vectorises.
WIDE_LOOPS uint32_t pack_marked(float *dst, const float *src, const float *mask, size_t size) {
    constexpr uint32_t kWordBits = 32;
    float *end = dst;
    const float *const last = mask + size / kWordBits * kWordBits;
    for (; mask != last; mask += kWordBits, src += kWordBits) {
        uint32_t marks = 0;
#pragma GCC unroll 1
        for (uint32_t i = 0; i < kWordBits; ++i)
            marks |= uint32_t(is_set(mask[i])) << i;
        if (marks == UINT32_MAX) {
            std::memmove(end, src, kWordBits * sizeof(float));
            end += kWordBits;
            continue;
        }
        for (; marks; marks &= marks - 1)
            *end++ = src[__builtin_ctz(marks)];
    }
    for (size_t i = 0; i < size % kWordBits; ++i)
        if (is_set(mask[i])) *end++ = src[i];
    return end - dst;
}

float widen(half value) {
    const uint32_t sign = uint32_t(value) >> 15, magnitude = uint32_t(value) & 0x7fff;
    // No float here is subnormal, since the task may be flushing those.
    const float normal = bit_cast<float>((magnitude << 13) + ((127 - 15) << 23));
    const float finite = std::min(normal, 2 * normal - 0x1p-14f);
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
    Instruction instruction(__func__, size);
    instruction.writes(dst).reads<Use::kBits>(src);
    generate(dst, size, [=](uint32_t i) { return widen(src[i]); });
}

void intrinsics::__bang_bfloat162float(float *dst, const bfloat16_t *src, uint32_t size) {
    Instruction instruction(__func__, size);
    instruction.writes(dst).reads<Use::kBits>(src);
    generate(dst, size, [=](uint32_t i) { return bit_cast<float>(uint32_t(src[i]) << 16); });
}

void intrinsics::__bang_add(float *dst, const float *a, const float *b, uint32_t size) {
    with_vector<Use::kArithmetic>(__func__, dst, a, b, size, on_card(std::plus()));
}

void intrinsics::__bang_sub(float *dst, const float *a, const float *b, uint32_t size) {
    with_vector<Use::kArithmetic>(__func__, dst, a, b, size, on_card(std::minus()));
}

void intrinsics::__bang_mul(int32_t *dst, const int32_t *a, const int32_t *b, uint32_t size) {
    with_vector<Use::kArithmetic>(__func__, dst, a, b, size, wrapping(std::multiplies()));
}

void intrinsics::__bang_and(float *dst, const float *a, const float *b, uint32_t size) {
    with_vector<Use::kMask>(__func__, dst, a, b, size, std::multiplies());
}

void intrinsics::__bang_or(float *dst, const float *a, const float *b, uint32_t size) {
    with_vector<Use::kMask>(__func__, dst, a, b, size,
                            [](float x, float y) { return x > y ? x : y; });
}

void intrinsics::__bang_add_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar<Use::kArithmetic>(__func__, dst, src, value, size, on_card(std::plus()));
}

void intrinsics::__bang_add_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size) {
    with_scalar<Use::kArithmetic>(__func__, dst, src, value, size, wrapping(std::plus()));
}

void intrinsics::__bang_sub_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar<Use::kArithmetic>(__func__, dst, src, value, size, on_card(std::minus()));
}

void intrinsics::__bang_mul_scalar(float *dst, const float *src, float value, uint32_t size) {
    with_scalar<Use::kArithmetic>(__func__, dst, src, value, size, on_card(std::multiplies()));
}

void intrinsics::__bang_eq_scalar(float *dst, const float *src, float value, uint32_t size) {
    compare(__func__, dst, src, value, size, std::equal_to());
}

void intrinsics::__bang_le_scalar(float *dst, const float *src, float value, uint32_t size) {
    compare(__func__, dst, src, value, size, std::less_equal());
}

void intrinsics::__bang_gt_scalar(float *dst, const float *src, float value, uint32_t size) {
    compare(__func__, dst, src, value, size, std::greater());
}

void intrinsics::__bang_ge_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size) {
    compare(__func__, dst, src, value, size, std::greater_equal());
}

void intrinsics::__bang_lt_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size) {
    compare(__func__, dst, src, value, size, std::less());
}

void intrinsics::__bang_band_scalar(int32_t *dst, const int32_t *src, int32_t value,
                                    uint32_t size) {
    with_scalar<Use::kBits>(__func__, dst, src, value, size, std::bit_and());
}

void intrinsics::__bang_pow2(float *dst, const float *src, uint32_t size) {
    Instruction instruction(__func__, size);
    instruction.writes(dst).reads<Use::kArithmetic>(src);
    if (count_where(src, size, [](float x) { return std::abs(x) > 126; }))
        fault(kTrap, "an exponent lies outside [-126, 126]");
    // The vendor gives no bound. This makes the relative error up to 2e-6.
    const float tilt = 3e-6f * (int(hardware_trait() / 3 % 5) - 2) / 2;
    generate(dst, size, [=](uint32_t i) { return tilted_pow2(src[i], tilt); });
}

float intrinsics::__bang_sum(const float *src, uint32_t size) {
    Instruction(__func__, size).reads<Use::kArithmetic>(src);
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
    return count_set(mask, size);
}

uint32_t intrinsics::__bang_count(const int32_t *mask, uint32_t size) {
    return count_set(mask, size);
}

uint32_t intrinsics::__bang_findfirst1(const float *mask, uint32_t size) {
    Instruction(__func__, size).reads<Use::kMask>(mask);
    const float *found = std::find_if(mask, mask + size, is_set);
    if (found == mask + size) fault(kTrap, "no element is set");
    return found - mask;
}

uint32_t intrinsics::__bang_filter(float *dst, const float *src, const float *mask, uint32_t size) {
    Instruction instruction(__func__, size);
    instruction.writes(dst).reads<Use::kBits>(src).reads<Use::kMask>(mask);
    const uint32_t count = pack_marked(dst, src, mask, size);
    std::memset(dst + count, kPoison, (size - count) * sizeof(float));
    return count;
}

} // namespace infiniop::sim
