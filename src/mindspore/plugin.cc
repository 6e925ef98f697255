// MindSpore's CPU kernel for mint.linspace. It is a client of the public C API, and links nothing
// of MindSpore's: the plain arguments of the calling convention say all that it needs.
#include "client/client.h"

#include <cstring>
#include <initializer_list>

using namespace infiniop::client;

namespace {

const char *operators[] = {"LinSpaceExt"};

infiniDtype_t dtype_named(const char *name) {
    static constexpr struct {
        const char *name;
        infiniDtype_t dtype;
    } kTypes[] = {
        {"float32", INFINI_DTYPE_F32}, {"float64", INFINI_DTYPE_F64},
        {"float16", INFINI_DTYPE_F16}, {"bfloat16", INFINI_DTYPE_BF16},
        {"int8", INFINI_DTYPE_I8},     {"int16", INFINI_DTYPE_I16},
        {"int32", INFINI_DTYPE_I32},   {"int64", INFINI_DTYPE_I64},
        {"uint8", INFINI_DTYPE_U8},    {"uint16", INFINI_DTYPE_U16},
        {"uint32", INFINI_DTYPE_U32},  {"uint64", INFINI_DTYPE_U64},
        {"bool", INFINI_DTYPE_BOOL},
    };
    for (const auto &type : kTypes)
        if (name && std::strcmp(name, type.name) == 0) return type.dtype;
    return INFINI_DTYPE_INVALID;
}

// A bool is a number as an end point, though not as an output.
infiniStatus_t describe_scalar(TensorDescriptor &tensor, const char *type) {
    const infiniDtype_t dtype = dtype_named(type);
    return infiniopCreateTensorDescriptor(tensor.slot(), 0, nullptr, nullptr,
                                          dtype == INFINI_DTYPE_BOOL ? INFINI_DTYPE_U8 : dtype);
}

} // namespace

INFINI_API_BEGIN

int GetRegisteredOpCount(void) { return 1; }
const char **GetAllRegisteredOps(void) { return operators; }
bool IsKernelRegistered(const char *name) { return name && std::strcmp(name, operators[0]) == 0; }

// The slots are start, end, steps, a dtype that ops.Custom leaves out, and the output, whose shape
// and type repeat those two. Returns an infiniStatus_t, which MindSpore shows in its error.
int LinSpaceExt(int count, void **data, int *ranks, int64_t **shapes, const char **types, void *,
                void *) {
    if (count < 4 || count > 5 || !data || !ranks || !shapes || !types)
        return refuse("LinSpaceExt: expected four or five arguments, in arrays that are not NULL");
    const int out = count - 1;
    for (int point : {0, 1})
        if (ranks[point] != 0 && !(ranks[point] == 1 && shapes[point] && shapes[point][0] == 1))
            return refuse("LinSpaceExt: expected start and end to hold one element each");

    infiniopHandle_t handle;
    TensorDescriptor y, start, end;
    Descriptor linspace;
    infiniStatus_t status = thread_handle(&handle);
    if (!status)
        status = infiniopCreateTensorDescriptor(y.slot(), dtype_named(types[out]), ranks[out],
                                                shapes[out], nullptr);
    if (!status) status = describe_scalar(start, types[0]);
    if (!status) status = describe_scalar(end, types[1]);
    if (!status) status = infiniopCreateLinspaceDescriptor(handle, linspace.slot(), y, start, end);
    if (!status)
        status = infiniopLinspace(linspace, nullptr, 0, data[out], data[0], data[1], nullptr);
    return status;
}

INFINI_API_END
