#include "core/error.h"

#include <algorithm>
#include <charconv>
#include <exception>

namespace infiniop {
namespace {

// to_chars ignores the locale, and gives the shortest digits that read back as the same value.
template <class... Arguments>
void print_number(Message &out, Arguments... arguments) {
    char digits[32];
    const char *end = std::to_chars(digits, digits + sizeof digits, arguments...).ptr;
    out.append({digits, size_t(end - digits)});
}

} // namespace

void Message::append(std::string_view text) {
    size_ += text.copy(text_ + size_, sizeof text_ - 1 - size_);
}

void print(Message &out, std::string_view text) { out.append(text); }
void print(Message &out, const char *text) { out.append(text ? text : "NULL"); }
void print(Message &out, long long value) { print_number(out, value); }
void print(Message &out, unsigned long long value) { print_number(out, value); }
void print(Message &out, float value) { print_number(out, value); }
void print(Message &out, double value) { print_number(out, value); }

void print(Message &out, const void *address) {
    out.append("0x");
    print_number(out, reinterpret_cast<uintptr_t>(address), 16);
}

void print(Message &out, infiniDevice_t device) {
    static constexpr const char *kNames[INFINI_DEVICE_TYPE_COUNT] = {
        "CPU",      "NVIDIA", "BANG",  "ASCEND", "METAX", "MOORE",
        "ILUVATAR", "KUNLUN", "HYGON", "QY",     "ALI"};
    if (unsigned(device) < INFINI_DEVICE_TYPE_COUNT) return out.append(kNames[device]);
    print(out, int(device));
}

infiniStatus_t report_exception(const char *call) noexcept {
    infiniStatus_t status = INFINI_STATUS_INTERNAL_ERROR;
    Message text;
    try {
        throw;
    } catch (const Error &error) {
        status = error.status;
        text.format("{}: {}", call, error.message);
    } catch (const std::bad_alloc &) {
        text.format("{}: out of memory", call);
    } catch (const std::exception &error) {
        text.format("{}: {}", call, error.what());
    } catch (...) {
        text.format("{}: unknown failure", call);
    }
    infiniSetLastError(text.c_str());
    return status;
}

} // namespace infiniop
