#include "cpu/machine/cache.h"

#include <unistd.h>

namespace infiniop::cpu {

bool outgrows_cache(const Tensor &out) {
    static const int64_t threshold = [] {
        int64_t last_level = 0;
#ifdef _SC_LEVEL3_CACHE_SIZE
        last_level = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
        // Servers report the sum of caches that no one core can use. With 32 MiB, a unary operator
        // gains from streaming at 12 MiB of output and loses at 8.
        return std::clamp<int64_t>(last_level, 8 << 20, 32 << 20) / 3;
    }();
    return out.count * out.element_bytes > threshold;
}

} // namespace infiniop::cpu
