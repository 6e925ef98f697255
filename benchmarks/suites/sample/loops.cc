// Sample, called as a server would call it.
#include <infiniop.h>

// Call i takes `rows` requests from params[i * rows] on, and the logits at i * stride bytes.
// Returns the status of the first call that fails.
extern "C" int sample_calls(void *descriptor, void *workspace, size_t workspace_size, void *tokens,
                            void *logprobs, void *top_tokens, void *top_logprobs,
                            const char *logits, size_t stride, const void *params, size_t rows,
                            size_t calls, size_t passes) {
    const auto *requests = static_cast<const infiniopSampleParams_t *>(params);
    for (size_t pass = 0; pass < passes; ++pass)
        for (size_t call = 0; call < calls; ++call)
            if (int status = infiniopSample(static_cast<InfiniopDescriptor *>(descriptor),
                                            workspace, workspace_size, tokens, logprobs, top_tokens,
                                            top_logprobs, nullptr, nullptr, logits + call * stride,
                                            requests + call * rows, rows, nullptr))
                return status;
    return 0;
}
