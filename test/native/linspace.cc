// Linspace gives the bits of a scalar fused multiply-add, on each instruction set.
#include "check.h"

#include <infiniop.h>

#include <cmath>
#include <vector>

namespace {

// T is y's type, and Real the one that it is computed in.
template <class T, class Real>
void check_values(infiniopHandle_t handle, infiniDtype_t dtype, double start, double end,
                  size_t steps) {
    infiniopTensorDescriptor_t line, point;
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateTensorDescriptor(&line, 1, &steps, nullptr, dtype));
    OK(infiniopCreateTensorDescriptor(&point, 0, nullptr, nullptr, INFINI_DTYPE_F64));
    OK(infiniopCreateLinspaceDescriptor(handle, &desc, line, point, point));
    std::vector<T> y(steps + 1, T(77));
    OK(infiniopLinspace(desc, nullptr, 0, y.data(), &start, &end, nullptr));

    const Real first = T(start), last = T(end), step = (last - first) / Real(steps - 1);
    for (size_t i = 0; i < steps; ++i)
        CHECK(y[i] == T(i < steps / 2 ? std::fma(step, Real(i), first)
                                      : std::fma(-step, Real(steps - 1 - i), last)));
    CHECK(y[steps] == T(77));
    OK(infiniopDestroyDescriptor(desc));
    OK(infiniopDestroyTensorDescriptor(line));
    OK(infiniopDestroyTensorDescriptor(point));
}

} // namespace

int main() {
    infiniopHandle_t handle;
    OK(infiniopCreateHandle(&handle));
    OK(infiniopSetThreadCount(handle, 2));
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        OK(infiniopSetIsa(handle, isa));
        for (size_t steps : {2, 13, 32, 67, 1031, 70001}) {
            check_values<float, float>(handle, INFINI_DTYPE_F32, -0.1, 7.3, steps);
            check_values<double, double>(handle, INFINI_DTYPE_F64, 7.3, -0.1, steps);
            check_values<int8_t, double>(handle, INFINI_DTYPE_I8, 0, 3, steps);
            check_values<int64_t, double>(handle, INFINI_DTYPE_I64, 9e15, -5.5, steps);
        }
    }
    OK(infiniopDestroyHandle(handle));
}
