// The threads of one kernel, borrowed for a call from the process's pool or the host's.
#pragma once

#include "cpu/machine/thread_count.h"

#include <algorithm>
#include <cstdint>

namespace infiniop::cpu {

class Team {
public:
    // Starts the pool's threads now, so that a run has nothing to allocate. Unless they are
    // required, the team makes do with those that start, or with the caller's alone.
    explicit Team(Threads threads);
    int size() const { return size_; }

    // How many of `threads` pay for a job that takes about as long as streaming `bytes` from cache.
    static int useful(double threads, double bytes) {
        // Some 2 us of work, against about 0.5 us for handing it to a spinning thread.
        constexpr double kBytesPerThread = 128 << 10;
        return std::max(int(std::min(threads, bytes / kBytesPerThread)), 1);
    }
    // The part of this team that pays for a job whose size is only known at run time.
    Team cut_to(double bytes) const {
        Team fewer = *this;
        fewer.size_ = useful(size_, bytes);
        return fewer;
    }

    // Calls body(task, member) for each task below `tasks`, in any order. No two calls at once
    // have the same member, which is below size(). `body` must not throw. If another call has the
    // pool, the caller does all the tasks itself.
    template <class Body>
    void for_each(int64_t tasks, const Body &body) const {
        if (size_ > 1 && tasks > 1) {
            share(tasks, &body, [](const void *erased, int64_t task, int member) {
                (*static_cast<const Body *>(erased))(task, member);
            });
        } else {
            for (int64_t task = 0; task < tasks; ++task)
                body(task, 0);
        }
    }

    // A job is cut into several ranges for each thread, so that one which starts late holds the
    // others up little.
    int64_t ranges() const { return size_ > 1 ? 4 * size_ : 1; }

    // Calls body(begin, end, member) on ranges that cover [0, count). Whatever it writes past the
    // cache is visible when this returns.
    template <class Body>
    void for_ranges(int64_t count, const Body &body) const {
        const int64_t parts = std::min(count, ranges());
        for_each(parts, [&](int64_t part, int member) {
            const auto start = [=](int64_t n) {
                return n * (count / parts) + std::min(n, count % parts);
            };
            if (parts == 1)
                body(0, count, member); // without the divisions
            else
                body(start(part), start(part + 1), member);
#ifdef __x86_64__
            __builtin_ia32_sfence();
#endif
        });
    }

private:
    void share(int64_t tasks, const void *body, void (*call)(const void *, int64_t, int)) const;

    int size_;
    HostPool host_;
};

} // namespace infiniop::cpu
