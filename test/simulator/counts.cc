// Prints the table of counts in docs/internals/bang.md, and checks how often the logits are read.
#include "owned.h"

#include <infinirt.h>
#include <simulator.h>

#include <random>
#include <vector>

namespace {

struct Setting {
    const char *name;
    float top_p;
    int top_k;
    float temperature;
};

// Near N(0, 3^2), as a sum of twelve uniforms, which is the same with every standard library.
std::vector<float> make_logits(size_t size) {
    std::mt19937 random;
    std::vector<float> logits(size);
    for (float &logit : logits) {
        int sum = 0;
        for (int i = 0; i < 12; ++i)
            sum += int(random() >> 12) - (1 << 19);
        logit = float(3 * sum) * 0x1p-20f;
    }
    return logits;
}

void report(size_t size, bool resident) {
    infiniopRandomSampleDescriptor_t sampler;
    OK(infiniopCreateRandomSampleDescriptor(Threads(1), &sampler, Described({}, INFINI_DTYPE_I32),
                                            Described({size})));

    size_t workspace_size, row_bytes = size * sizeof(float);
    void *workspace, *token, *logits;
    OK(infiniopGetWorkspaceSize(sampler, &workspace_size));
    OK(infinirtMalloc(&workspace, workspace_size));
    OK(infinirtMalloc(&token, 4));
    OK(infinirtMalloc(&logits, row_bytes));
    OK(infinirtMemcpy(logits, make_logits(size).data(), row_bytes, INFINIRT_MEMCPY_H2D));

    for (const Setting &setting : {Setting{"greedy", 1, 1, 1},
                                   {"k=50, p=0.9, T=0.8", 0.9f, 50, 0.8f},
                                   {"k=1024, p=0.95", 0.95f, 1024, 1},
                                   {"p=0.95", 0.95f, 0, 1},
                                   {"no filter", 1, 0, 1}}) {
        OK(infiniopRandomSample(sampler, workspace, workspace_size, token, logits, 0.7f,
                                setting.top_p, setting.top_k, setting.temperature, nullptr));
        const infiniop::sim::Counts counts = infiniop::sim::take_counts();
        const uint64_t passes = counts.global_bytes_read / row_bytes;
        printf("| %zu | %s | %lu | %lu | %lu | %lu |\n", size, setting.name, passes,
               counts.global_bytes_read + counts.global_bytes_written, counts.vector_instructions,
               counts.barriers);
        CHECK(counts.global_bytes_written == 8); // the token, and the row's outcome
        if (resident || setting.top_k > 0) {
            const uint64_t expected = resident || setting.top_k == 1 ? 1 : 2;
            CHECK(passes == expected && counts.global_bytes_read % row_bytes < 256);
        }
        if (setting.top_k > 0) CHECK(counts.barriers == (setting.top_k == 1 ? 2 : 3));
    }

    for (void *block : {workspace, token, logits})
        OK(infinirtFree(block));
    OK(infiniopDestroyDescriptor(sampler));
}

} // namespace

int main() {
    OK(infinirtSetDevice(INFINI_DEVICE_BANG, 0));
    report(151936, true);
    report(262144, false);
}
