// The libFuzzer target that scripts/fuzz builds.
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz::try_input(data, size);
    return 0;
}
