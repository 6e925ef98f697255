#include "cpu/machine/affinity.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace infiniop::cpu {
namespace {

bool openmp_pins_threads() {
    for (const char *name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"})
        if (std::getenv(name)) return true;
    return false;
}

// The first OpenMP runtime that was loaded, or NULL. A later one saw only the pinned thread. Wheels
// bundle theirs under names such as libgomp-a34b3233.so.1, and out of the global scope.
void *open_openmp() {
    char path[PATH_MAX] = "";
    const auto find = [](dl_phdr_info *library, size_t, void *found) -> int {
        for (const char *name : {"/libgomp", "/libomp", "/libiomp"})
            if (std::strstr(library->dlpi_name, name))
                return std::snprintf(static_cast<char *>(found), PATH_MAX, "%s",
                                     library->dlpi_name);
        return 0;
    };
    return dl_iterate_phdr(find, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

} // namespace

Processors Processors::of_thread() {
    Processors own;
    if (sched_getaffinity(0, sizeof own.sets_, own.sets_) != 0) own.add(0);
    return own;
}

void Processors::apply_to(pthread_t thread) const {
    pthread_setaffinity_np(thread, sizeof sets_, sets_);
}

Processors Processors::of_process() noexcept {
    const Processors own = of_thread();
    if (!openmp_pins_threads()) return own;
    const std::unique_ptr<void, int (*)(void *)> openmp(open_openmp(), dlclose);
    if (!openmp) return own;
    const auto place_count = reinterpret_cast<int (*)()>(dlsym(openmp.get(), "omp_get_num_places"));
    const auto place_size =
        reinterpret_cast<int (*)(int)>(dlsym(openmp.get(), "omp_get_place_num_procs"));
    const auto place_ids =
        reinterpret_cast<void (*)(int, int *)>(dlsym(openmp.get(), "omp_get_place_proc_ids"));
    if (!place_count || !place_size || !place_ids) return own;

    Processors all;
    bool pinned = false;
    for (int index = 0; index < place_count(); ++index) {
        const int size = place_size(index);
        if (size > kMost) continue;
        int ids[kMost];
        place_ids(index, ids);
        Processors place;
        for (int i = 0; i < size; ++i) {
            place.add(ids[i]);
            all.add(ids[i]);
        }
        pinned |= CPU_EQUAL_S(sizeof own.sets_, own.sets_, place.sets_);
    }
    own.apply_to(pthread_self()); // LLVM's runtime pins the thread that first asks it anything
    return pinned ? all : own;
}

} // namespace infiniop::cpu
