// Makes the library commit the named fault, to show that the sanitizer which should catch it does.
// usage: misuse overrun|leak|misalignment|race
#include "owned.h"

#include <string_view>
#include <thread>

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const std::string_view fault = argv[1];
    const Threads handle(1);
    const Described row({256});
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateNegDescriptor(handle, &desc, row, row));
    std::vector<float> x(fault == "overrun" ? 128 : 256);
    const auto negate = [&] { OK(infiniopNeg(desc, nullptr, 0, x.data(), x.data(), nullptr)); };

    if (fault == "race") {
        std::thread other(negate);
        negate();
        other.join();
    } else if (fault == "leak") {
        // On a thread that ends, so that no stack keeps a copy of the pointer.
        std::thread([] {
            infiniopHandle_t lost;
            OK(infiniopCreateHandle(&lost));
        }).join();
    } else if (fault == "misalignment") {
        alignas(int) char bytes[2 * sizeof(int)];
        OK(infiniopGetThreadCount(handle, reinterpret_cast<int *>(bytes + 1)));
    } else {
        negate();
    }
    OK(infiniopDestroyDescriptor(desc));
}
