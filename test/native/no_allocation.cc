// A run allocates nothing, on any thread, even the first time.
#include "allocations.h"
#include "batch.h"

int main() {
    // The counter must see the library's allocations, or the rest proves nothing.
    infiniopHandle_t handle;
    allocations = 0;
    OK(infiniopCreateHandle(&handle));
    CHECK(allocations > 0);
    OK(infiniopDestroyHandle(handle));

    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        for (int threads : {1, 4}) {
            const Batch batch(isa, threads);
            Batch::Buffers buffers(batch);
            allocations = 0;
            for (int repeat = 0; repeat < 5; ++repeat)
                batch.run(buffers);
            CHECK(allocations == 0);
        }
    }
}
