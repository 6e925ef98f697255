// Linspace gives the bits of a scalar fused multiply-add, on each instruction set.
#include "owned.h"

#include <cmath>

namespace {

// T is y's type, and Real the one that it is computed in.
template <class T, class Real>
void check_values(infiniopHandle_t handle, infiniDtype_t dtype, double start, double end,
                  size_t steps) {
    const Described line({steps}, dtype), point({}, INFINI_DTYPE_F64);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateLinspaceDescriptor(handle, &desc, line, point, point));
    std::vector<T> y(steps + 1, T(77));
    OK(infiniopLinspace(desc, nullptr, 0, y.data(), &start, &end, nullptr));

    const Real first = T(start), last = T(end), step = (last - first) / Real(steps - 1);
    for (size_t i = 0; i < steps; ++i)
        CHECK(y[i] == T(i < steps / 2 ? std::fma(step, Real(i), first)
                                      : std::fma(-step, Real(steps - 1 - i), last)));
    CHECK(y[steps] == T(77));
    OK(infiniopDestroyDescriptor(desc));
}

} // namespace

int main() {
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        const Threads handle(2, isa);
        for (size_t steps : {2, 13, 32, 67, 1031, 70001}) {
            check_values<float, float>(handle, INFINI_DTYPE_F32, -0.1, 7.3, steps);
            check_values<double, double>(handle, INFINI_DTYPE_F64, 7.3, -0.1, steps);
            check_values<int8_t, double>(handle, INFINI_DTYPE_I8, 0, 3, steps);
            check_values<int64_t, double>(handle, INFINI_DTYPE_I64, 9e15, -5.5, steps);
        }
    }
}
