// Running small kernels that take one block of device memory.
#pragma once

#include "check.h"

#include <array>
#include <cmath>
#include <set>
#include <string>

// Last, since it bans words that the standard headers use.
#define __BANG_ARCH__ 592
#include <bang.h>

constexpr int kFloats = 64, kBytes = kFloats * sizeof(float);
using Floats = std::array<float, kFloats>;

inline void use_card(const char *name) { setenv("INFINIOP_BANG_SIMULATOR_ARCH", name, 1); }

inline void use_seed(int seed) {
    setenv("INFINIOP_BANG_SIMULATOR_SEED", std::to_string(seed).c_str(), 1);
}

struct DeviceFloats {
    float *data;

    explicit DeviceFloats(Floats values = {}) {
        CHECK(cnrtMalloc(reinterpret_cast<void **>(&data), kBytes) == cnrtSuccess);
        CHECK(cnrtMemcpy(data, values.data(), kBytes, cnrtMemcpyHostToDev) == cnrtSuccess);
    }
    ~DeviceFloats() { CHECK(cnrtFree(data) == cnrtSuccess); }

    Floats read() const {
        Floats values;
        CHECK(cnrtMemcpy(values.data(), data, kBytes, cnrtMemcpyDevToHost) == cnrtSuccess);
        return values;
    }
};

// Waits for the kernel that has just been launched. Returns what went wrong, or "".
inline std::string verdict() {
    cnrtRet_t code = cnrtGetLastError();
    if (code == cnrtSuccess) code = cnrtQueueSync(nullptr);
    cnrtGetLastError();
    return code == cnrtSuccess ? "" : cnrtGetErrorStr(code);
}
