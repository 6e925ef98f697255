// The calls of absent.def. Each ignores its arguments, which the caller cleans up in every ABI that
// this builds for, and refuses under its own name.
#include "core/error.h"

namespace infiniop {
namespace {

[[gnu::noinline]] infiniStatus_t refuse_absent(const char *call) {
    return guard(call, [] {
        fail(INFINI_STATUS_NOT_IMPLEMENTED,
             "this library lacks that call of InfiniCore's, and exports the name only so that "
             "clients load");
    });
}

} // namespace
} // namespace infiniop

#define CALL(name)                                                                                 \
    infiniStatus_t name() { return infiniop::refuse_absent(#name); }
#define WITHOUT_WORKSPACE(Name)                                                                    \
    CALL(infiniopCreate##Name##Descriptor)                                                         \
    CALL(infiniop##Name)                                                                           \
    CALL(infiniopDestroy##Name##Descriptor)
#define OPERATOR(Name)                                                                             \
    WITHOUT_WORKSPACE(Name)                                                                        \
    CALL(infiniopGet##Name##WorkspaceSize)

INFINI_API_BEGIN
#include "ops/compat/absent.def"
INFINI_API_END

#undef OPERATOR
#undef WITHOUT_WORKSPACE
#undef CALL
