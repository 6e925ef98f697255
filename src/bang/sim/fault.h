// Inside the simulator a broken rule is an exception. The CNRT calls turn it into a code.
#pragma once

#include <cnrt.h>

#include <cstdarg>
#include <cstdio>

namespace infiniop::sim {

struct Fault {
    cnrtRet_t code;
    char text[400];
};

[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] inline void fault(cnrtRet_t code,
                                                                     const char *format, ...) {
    Fault raised{code, {}};
    va_list values;
    va_start(values, format);
    std::vsnprintf(raised.text, sizeof raised.text, format, values);
    va_end(values);
    throw raised;
}

constexpr cnrtRet_t kBadCall = cnrtErrorArgsInvalid, kTrap = cnrtErrorKernelTrap;

} // namespace infiniop::sim
