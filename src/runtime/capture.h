// How the libraries add work to the graph that a thread is capturing.
#pragma once

#include "core/error.h"

#include <infinirt.h>

namespace infiniop {

// Each launch calls work(), and reports what it throws under the name `call`.
template <class Work>
void capture(const char *call, Work work) {
    struct Node {
        const char *call;
        Work work;
    };
    const auto launch = [](void *erased) {
        const Node &node = *static_cast<Node *>(erased);
        return guard(node.call, node.work);
    };
    const auto release = [](void *erased) { delete static_cast<Node *>(erased); };
    // The thread is known to be capturing, so only memory can be lacking.
    if (infinirtCaptureCall(launch, release, new Node{call, work})) throw std::bad_alloc();
}

} // namespace infiniop
