#include "ggml/host.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstring>

namespace infiniop::ggml {
namespace {

// A loaded library with those that it needs. Going by an address finds it even if it was opened
// with RTLD_LOCAL, or if the process has several copies of ggml. It is never closed.
class Library {
public:
    explicit Library(const void *address) {
        Dl_info info;
        if (dladdr(address, &info)) handle_ = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
        if (!handle_) handle_ = dlopen(nullptr, RTLD_NOW); // the program itself
    }

    template <class Pointer>
    void find(Pointer &pointer, const char *name) const {
        pointer = reinterpret_cast<Pointer>(dlsym(handle_, name));
        if (!pointer)
            throw Declined(std::string("this program does not export ") + name +
                           "; it needs ggml built as shared libraries");
    }

    template <class Result, class... Arguments>
    Result call(const char *name, Arguments... arguments) const {
        Result (*function)(Arguments...);
        find(function, name);
        return function(arguments...);
    }

private:
    void *handle_ = nullptr;
};

// Layouts have changed without the API's version, so ggml's own must be a known one too.
bool is_known(const std::string &version, int api_version) {
    int major, minor;
    if (std::sscanf(version.c_str(), "%d.%d", &major, &minor) != 2) return false;
    if (api_version == 2) return major == 0 && minor >= 12 && minor <= 25;
    return api_version == 3 && major == 1 && minor == 0;
}

// Builds between two releases share a version, so this looks at the layouts themselves, in a buffer
// of ggml's own.
bool layouts_match(const Library &ggml, int api_version) {
    constexpr size_t kObjectHeader = 32, kBytes = 192;
    if (ggml.call<size_t>("ggml_tensor_overhead") != kObjectHeader + sizeof(Tensor)) return false;
    auto *type = ggml.call<BufferType *>("ggml_backend_cpu_buffer_type");
    auto *buffer = ggml.call<Buffer *>("ggml_backend_buft_alloc_buffer", type, kBytes);
    if (!buffer) throw std::bad_alloc();
    const bool match = with_abi(api_version, [&](auto abi) {
        const auto *fields = reinterpret_cast<typename decltype(abi)::BufferFields *>(buffer);
        const auto &table =
            reinterpret_cast<typename decltype(abi)::BufferTypeFields *>(type)->table;
        return fields->type == type && fields->bytes == kBytes && fields->table.clear &&
               !fields->table.reset && table.alignment && !table.max_size && table.is_host;
    });
    ggml.call<void>("ggml_backend_buffer_free", buffer);
    return match;
}

} // namespace

Host Host::find(const void *caller) {
    const Library ggml(caller);
    Host found;
    found.version = ggml.call<const char *>("ggml_version");
    found.cpu = ggml.call<Device *>("ggml_backend_dev_by_type", kCpuDevice);
    if (!found.cpu) throw Declined("ggml's CPU backend must be loaded first");
    Registry *registry = ggml.call<Registry *>("ggml_backend_dev_backend_reg", found.cpu);
    found.api_version = registry->api_version;
    if (!is_known(found.version, found.api_version))
        throw Declined("this is ggml " + found.version + " with backend API " +
                       std::to_string(found.api_version) +
                       ", and the known layouts are those of 0.12 to 0.25 and of 1.0");
    if (!layouts_match(ggml, found.api_version))
        throw Declined("this build of ggml " + found.version + " lays its buffers or tensors out " +
                       "differently from the release");

    ggml.find(found.op_name, "ggml_op_name");
    ggml.find(found.tensor_bytes, "ggml_nbytes");
    ggml.find(found.is_dense, "ggml_is_contiguous");
    ggml.find(found.type_name, "ggml_type_name");
    ggml.find(found.type_of, "ggml_backend_buffer_get_type");
    ggml.find(found.buffer_type_name, "ggml_backend_buft_name");
    ggml.find(found.is_host_memory, "ggml_backend_buffer_is_host");
    ggml.find(found.usage, "ggml_backend_buffer_get_usage");
    ggml.find(found.init_buffer, "ggml_backend_buffer_init");

    const Library cpu(reinterpret_cast<const void *>(registry->name));
    found.extensions =
        cpu.call<std::vector<BufferType *> *>("_Z39ggml_backend_cpu_get_extra_buffer_typesv");
    found.offered_extensions = reinterpret_cast<BufferType **(*)(Device *)>(
        registry->find_function(registry, "ggml_backend_dev_get_extra_bufts"));
    if (!found.offered_extensions) throw Declined("ggml's CPU backend offers no extensions");
    return found;
}

int Host::op_named(const char *name) const {
    // ggml does not say how many operators it has, but GLU comes after all that are looked for.
    for (int op = 0;; ++op) {
        if (std::strcmp(op_name(op), name) == 0) return op;
        if (std::strcmp(op_name(op), "GLU") == 0)
            throw Declined(std::string("ggml has no operator ") + name);
    }
}

} // namespace infiniop::ggml
