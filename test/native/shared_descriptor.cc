// Many threads run one descriptor at once, and compete for the pool of workers.
#include "batch.h"

#include <algorithm>
#include <thread>

int main() {
    constexpr int kCallers = 8, kRepeats = 2;
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        const std::vector<int32_t> expected = Batch(isa, 1).tokens();
        for (int threads : {1, 3}) {
            const Batch batch(isa, threads);
            std::vector<std::thread> callers;
            for (int caller = 0; caller < kCallers; ++caller) {
                callers.emplace_back([&] {
                    Batch::Buffers buffers(batch);
                    for (int repeat = 0; repeat < kRepeats; ++repeat) {
                        std::fill(buffers.tokens.begin(), buffers.tokens.end(), -2);
                        batch.run(buffers);
                        CHECK(buffers.tokens == expected);
                    }
                });
            }
            for (std::thread &caller : callers)
                caller.join();
        }
    }
}
