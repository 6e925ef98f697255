// Samples a token on a Cambricon MLU: top-k 50, top-p 0.9. Without a card, run it with
// INFINIOP_BANG_SIMULATOR=1. It has run on that simulator only, never under cncc or on an MLU.
#include <infiniop.h>
#include <infinirt.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(infiniStatus_t status) {
    if (status == INFINI_STATUS_SUCCESS) return;
    std::fprintf(stderr, "%s\n", infiniLastError());
    std::exit(1);
}

int main() {
    // Three likely tokens, with probabilities of 0.37, 0.33 and 0.30.
    const int64_t vocabulary = 151936;
    std::vector<float> logits(vocabulary, -20.0f);
    logits[100000] = 5.2f;
    logits[42] = 5.1f;
    logits[7] = 5.0f;

    infiniopHandle_t handle;
    check(infinirtSetDevice(INFINI_DEVICE_BANG, 0));
    check(infiniopCreateHandle(&handle, INFINI_DEVICE_BANG, 0));

    infiniopTensorDescriptor_t logits_desc, result_desc;
    check(infiniopCreateTensorDescriptor(&logits_desc, INFINI_DTYPE_F32, 1, &vocabulary, nullptr));
    check(infiniopCreateTensorDescriptor(&result_desc, INFINI_DTYPE_I32, 0, nullptr, nullptr));
    infiniopRandomSampleDescriptor_t sampler;
    check(infiniopCreateRandomSampleDescriptor(handle, &sampler, result_desc, logits_desc));

    size_t workspace_size;
    const size_t logits_size = logits.size() * sizeof(float);
    void *workspace, *device_logits, *device_token;
    check(infiniopGetRandomSampleWorkspaceSize(sampler, &workspace_size));
    check(infinirtMalloc(&workspace, workspace_size));
    check(infinirtMalloc(&device_logits, logits_size));
    check(infinirtMalloc(&device_token, sizeof(int32_t)));
    check(infinirtMemcpy(device_logits, logits.data(), logits_size, INFINIRT_MEMCPY_H2D));

    // The call returns when its stream has finished.
    infinirtStream_t stream;
    check(infinirtStreamCreate(&stream));
    const float random_val = 0.374f;
    check(infiniopRandomSample(sampler, workspace, workspace_size, device_token, device_logits,
                               random_val, 0.9f, 50, 1.0f, stream));

    int32_t token;
    const char *device;
    check(infinirtMemcpy(&token, device_token, sizeof token, INFINIRT_MEMCPY_D2H));
    check(infinirtGetDeviceName(INFINI_DEVICE_BANG, 0, &device));
    std::printf("Sampled token %d on %s\n", token, device);

    check(infinirtStreamDestroy(stream));
    for (void *block : {device_token, device_logits, workspace})
        check(infinirtFree(block));
    check(infiniopDestroyRandomSampleDescriptor(sampler));
    check(infiniopDestroyTensorDescriptor(result_desc));
    check(infiniopDestroyTensorDescriptor(logits_desc));
    check(infiniopDestroyHandle(handle));
    return token == 42 ? 0 : 1; // 0.374 lies just past the best token's share
}
