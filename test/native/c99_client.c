/* A C99 client with the habits of InfiniCore's: it destroys its tensor descriptors and its handle
 * before it runs, and gives memory from Malloc to FreeHost. */
#include "check.h"

#include <infiniop.h>
#include <infinirt.h>

int main(void) {
    const float host_logits[] = {0, 2, 1};
    const size_t vocabulary = 3;
    infiniopHandle_t handle;
    infiniopTensorDescriptor_t result_desc, logits_desc;
    infiniopRandomSampleDescriptor_t desc;
    infinirtStream_t stream;
    void *workspace, *logits, *result;
    size_t size;
    int64_t token;

    OK(infinirtInit());
    OK(infinirtSetDevice(INFINI_DEVICE_CPU, 0));
    OK(infinirtStreamCreate(&stream));
    OK(infiniopCreateHandle(&handle));
    OK(infiniopCreateTensorDescriptor(&result_desc, 0, NULL, NULL, INFINI_DTYPE_I64));
    OK(infiniopCreateTensorDescriptor(&logits_desc, 1, &vocabulary, NULL, INFINI_DTYPE_F32));
    OK(infiniopCreateRandomSampleDescriptor(handle, &desc, result_desc, logits_desc));
    OK(infiniopDestroyTensorDescriptor(result_desc));
    OK(infiniopDestroyTensorDescriptor(logits_desc));
    OK(infiniopDestroyHandle(handle));

    OK(infiniopGetRandomSampleWorkspaceSize(desc, &size));
    OK(infinirtMalloc(&workspace, size));
    OK(infinirtMalloc(&result, sizeof token));
    OK(infinirtMallocAsync(&logits, sizeof host_logits, stream));
    OK(infinirtMemcpyAsync(logits, host_logits, sizeof host_logits, INFINIRT_MEMCPY_H2D, stream));

    /* The cumulative probabilities of tokens 1, 2 and 0 are 0.67, 0.91 and 1. */
    OK(infiniopRandomSample(desc, workspace, size, result, logits, 0.8f, 1, 0, 1, stream));
    OK(infinirtStreamSynchronize(stream));
    OK(infinirtMemcpy(&token, result, sizeof token, INFINIRT_MEMCPY_D2H));
    CHECK(token == 2);
    REFUSED(infiniopRandomSample(desc, workspace, size, result, logits, 0.8f, 1.5f, 0, 1, stream),
            BAD_PARAM, "random_sample: topp is 1.5, expected a value in [0, 1]");

    OK(infinirtFreeHost(workspace));
    OK(infinirtFreeHost(logits));
    OK(infinirtFree(result));
    OK(infinirtStreamDestroy(stream));
    OK(infiniopDestroyRandomSampleDescriptor(desc));

    CHECK(strcmp(infiniVersion(), INFINI_VERSION) == 0);
    printf("infiniop %s\n", infiniVersion());
    return 0;
}
