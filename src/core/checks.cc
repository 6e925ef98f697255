#include "core/checks.h"

#include "core/handle.h"

using namespace infiniop;

namespace {

constexpr const char *kNames[] = {"default", "ggml-cuda"};

Checks parse_checks(std::string_view name) {
    for (Checks checks : {Checks::kDefault, Checks::kGgmlCuda})
        if (name == kNames[int(checks)]) return checks;
    fail(kBadParam, "checks is \"{}\", expected default or ggml-cuda", name);
}

} // namespace

infiniStatus_t infiniopGetChecks(infiniopHandle_t handle, const char **name) {
    return guard("handle", [&] {
        *non_null(name, "name") = kNames[int(non_null(handle, "handle")->checks.load())];
    });
}

infiniStatus_t infiniopSetChecks(infiniopHandle_t handle, const char *name) {
    return guard("handle", [&] {
        non_null(handle, "handle")->checks = parse_checks(non_null(name, "name"));
    });
}
