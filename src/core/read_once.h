// Another thread may rewrite an input during a call. Any result is then fair, but no stray access:
// so an index or a count from the caller's memory is read once, and bounded where it is used.
#pragma once

namespace infiniop {

// A compiler may repeat a plain load, and use a value other than the one that was checked.
template <class T>
[[gnu::always_inline]] inline T read_once(const T &value) {
    return static_cast<const volatile T &>(value);
}

} // namespace infiniop
