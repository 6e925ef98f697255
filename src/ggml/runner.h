// Computes nodes for one of the host's threads that run graphs, and keeps their descriptors.
#pragma once

#include "ggml/operators.h"

#include <cstring>
#include <memory>
#include <string_view>
#include <unordered_map>

namespace infiniop::ggml {

class Runner {
public:
    // Whether to print what becomes of each distinct call.
    static inline bool verbose = false;

    // The first of `threads` calls this while the others call Crew::serve. If it returns false, the
    // node is ready for ggml to compute.
    static bool lead(const Operator &op, Tensor &node, int threads) noexcept;

private:
    struct Prepared {
        client::Descriptor descriptor; // null if the call stays with ggml
        size_t workspace_bytes = 0;
    };
    struct AsBytes {
        static std::string_view of(const Call &call) {
            return {reinterpret_cast<const char *>(&call), sizeof call};
        }
        size_t operator()(const Call &call) const {
            return std::hash<std::string_view>()(of(call));
        }
        bool operator()(const Call &a, const Call &b) const { return of(a) == of(b); }
    };

    static Runner &of_this_thread();
    bool run(const Operator &op, const Tensor &node, int threads);
    infiniStatus_t prepare(Prepared &prepared, const Operator &op, const Call &call);

    client::Handle handle_;
    std::unordered_map<Call, Prepared, AsBytes, AsBytes> prepared_;
    std::unique_ptr<std::byte[]> workspace_;
    size_t workspace_bytes_ = 0;
};

} // namespace infiniop::ggml
