// Inside the libraries a refusal is an exception. `guard` turns it into a status and a message.
#pragma once

#include <infinicore.h>

#include <new>
#include <string_view>
#include <type_traits>

namespace infiniop {

// Text of bounded length, so that reporting a failure cannot itself fail.
class Message {
public:
    // Each "{}" takes the next value. A type joins in by overloading `print`.
    template <class Value, class... Values>
    void format(std::string_view pattern, const Value &value, const Values &...values) {
        const size_t slot = pattern.find("{}");
        append(pattern.substr(0, slot));
        if (slot == pattern.npos) return;
        print(*this, value);
        format(pattern.substr(slot + 2), values...);
    }
    void format(std::string_view pattern) { append(pattern); }
    void append(std::string_view text);
    const char *c_str() const { return text_; }

private:
    char text_[512] = {};
    size_t size_ = 0;
};

void print(Message &out, std::string_view text);
void print(Message &out, const char *text);
void print(Message &out, const void *address);
void print(Message &out, long long value);
void print(Message &out, unsigned long long value);
void print(Message &out, float value);
void print(Message &out, double value);
void print(Message &out, infiniDevice_t device);
inline void print(Message &out, const Message &text) { out.append(text.c_str()); }
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
void print(Message &out, T value) {
    print(out, std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>(value));
}

struct Error {
    infiniStatus_t status;
    Message message;
};

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(infiniStatus_t status, const char *pattern,
                                                 const Values &...values) {
    Error error{status, {}};
    error.message.format(pattern, values...);
    throw error;
}

template <class... Values>
void require(bool holds, infiniStatus_t status, const char *pattern, const Values &...values) {
    if (!holds) fail(status, pattern, values...);
}

constexpr infiniStatus_t kBadParam = INFINI_STATUS_BAD_PARAM;
constexpr infiniStatus_t kBadDtype = INFINI_STATUS_BAD_TENSOR_DTYPE;
constexpr infiniStatus_t kBadShape = INFINI_STATUS_BAD_TENSOR_SHAPE;
constexpr infiniStatus_t kBadStrides = INFINI_STATUS_BAD_TENSOR_STRIDES;

template <class T>
T *non_null(T *pointer, const char *name) {
    require(pointer != nullptr, INFINI_STATUS_NULL_POINTER, "{} is NULL", name);
    return pointer;
}

// Call it in a handler: records the exception as the thread's last error, under `call`'s name.
infiniStatus_t report_exception(const char *call) noexcept;

template <class Body>
infiniStatus_t guard(const char *call, Body &&body) noexcept {
    try {
        body();
        return INFINI_STATUS_SUCCESS;
    } catch (...) {
        return report_exception(call);
    }
}

} // namespace infiniop
