// Creating, running and destroying with changing shapes does not grow memory.
// usage: churn [CYCLES]
#include "allocations.h"

#include <fstream>

namespace {

void cycle(infiniopHandle_t handle, long number) {
    static float x[64 * 64], y[64 * 64];
    static char workspace[1 << 18];
    const size_t rows = 1 + number / 4 % 31, columns = 1 + number / 4 % 61;
    const Described in({rows, columns}),
        turned({rows, columns}, INFINI_DTYPE_F32, {1, ptrdiff_t(rows)}), square({rows, rows});
    infiniopOperatorDescriptor_t desc = nullptr;
    switch (number % 4) {
    case 0:
        OK(infiniopCreateAddDescriptor(handle, &desc, in, turned, in));
        OK(infiniopAdd(desc, workspace, sizeof workspace, y, x, x, nullptr));
        break;
    case 1:
        OK(infiniopCreateSoftmaxDescriptor(handle, &desc, in, turned, -1));
        OK(infiniopSoftmax(desc, workspace, sizeof workspace, y, x, nullptr));
        break;
    case 2:
        OK(infiniopCreateMulMatDescriptor(handle, &desc, square, in, turned,
                                          INFINIOP_ACTIVATIONS_F32));
        OK(infiniopMulMat(desc, workspace, sizeof workspace, y, x, x, nullptr));
        break;
    default:
        REFUSED(infiniopCreateSoftmaxDescriptor(handle, &desc, in, in, 2), BAD_PARAM, "axis is 2");
    }
    OK(infiniopDestroyDescriptor(desc));
}

long resident_pages() {
    long size = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> size >> resident;
    return resident;
}

} // namespace

int main(int argc, char **argv) {
    // The count of blocks is exact, so a short run would show a leak too.
    const long cycles = argc > 1 ? atol(argv[1]) : 1000;
    const Threads handle(2);
    for (long number = 0; number < 250; ++number)
        cycle(handle, number);
    const long pages = resident_pages(), blocks = live_blocks;
    for (long number = 0; number < cycles; ++number)
        cycle(handle, number);
    CHECK(live_blocks == blocks);
    printf("%ld cycles: %ld more resident pages\n", cycles, resident_pages() - pages);
}
