// The pool holds no mutex, so a fork cannot catch one locked, and it is never destroyed, so it
// works while the process exits. A caller waits only for workers that have joined its job: one that
// is asleep or has lost its core delays nobody.
#include "cpu/machine/team.h"

#include "core/error.h"
#include "core/float_mode.h"
#include "cpu/machine/affinity.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>

namespace infiniop::cpu {
namespace {

// An integer that threads can wait on: briefly spinning, then asleep.
class alignas(64) Signal {
public:
    std::atomic<int> value{0};

    template <class Condition>
    int wait(Condition is_met) {
        // Waking a sleeper takes some 50 us, and a model's operators follow each other more closely
        // than that. Yielding lets other pools, or more threads than cores, make progress.
        constexpr auto kSpinTime = std::chrono::microseconds(200);
        constexpr int kSpinsPerYield = 128;
        const auto start = std::chrono::steady_clock::now();
        for (int spins = 1;; ++spins) {
            const int seen = value.load();
            if (is_met(seen)) return seen;
            if (spins % kSpinsPerYield) {
                relax();
            } else if (std::chrono::steady_clock::now() - start < kSpinTime) {
                sched_yield();
            } else {
                spins = -1;
                ++sleepers_;
                syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
                --sleepers_;
            }
        }
    }

    // Call it after changing `value`.
    void wake(int threads) {
        if (sleepers_ > 0)
            syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
    }

private:
    static void relax() {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("yield");
#endif
    }

    std::atomic<int> sleepers_{0};
};

struct Job {
    int64_t tasks;
    const void *body;
    void (*call)(const void *, int64_t, int);
};

// A job's tasks, dealt out to the members of a team.
class Deal {
public:
    void deal(const Job &job, int members) {
        job_ = job;
        share_count_ = std::min(members, kMostShares);
        for (int i = 0; i < share_count_; ++i) {
            shares_[i].next.store(job.tasks * i / share_count_, std::memory_order_relaxed);
            shares_[i].end = job.tasks * (i + 1) / share_count_;
        }
    }

    // A member starts on its own share, where it finds what it wrote for the last operator in its
    // cache, and then helps with the others.
    void work(int member) {
        const Job job = job_;
        for (int i = 0; i < share_count_; ++i) {
            auto &[next, end] = shares_[(member + i) % share_count_];
            for (;;) {
                const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
                if (task >= end) break;
                job.call(job.body, task, member);
            }
        }
    }

private:
    struct alignas(64) Share {
        std::atomic<int64_t> next{0};
        int64_t end = 0;
    };
    // Every member visits every share, so larger teams go several to a share.
    static constexpr int kMostShares = 16;

    Job job_{};
    int share_count_ = 0;
    Share shares_[kMostShares];
};

class Pool {
public:
    // Returns 0, or the error number of the thread that failed to start.
    int grow(int wanted) {
        int error = 0;
        for (int count = workers_; count < wanted && !error; count = workers_) {
            if (!workers_.compare_exchange_strong(count, count + 1)) continue;
            error = start_worker();
            if (error) --workers_;
        }
        return error;
    }

    int workers() const { return workers_; }

    void run(const Job &job, int helpers) {
        if (taken_.exchange(true, std::memory_order_acquire)) {
            for (int64_t task = 0; task < job.tasks; ++task)
                job.call(job.body, task, 0);
            return;
        }
        grow(helpers); // Only a forked child lacks them, and it can do without.
        deal_.deal(job, helpers + 1);
        finished_.value.store(0, std::memory_order_relaxed);
        seats_.value = helpers;
        seats_.wake(helpers);
        deal_.work(0);
        const int joined = helpers - seats_.value.exchange(0);
        finished_.wait([&](int count) { return count == joined; });
        taken_.store(false, std::memory_order_release);
    }

private:
    int start_worker() {
        // A new thread inherits this mask, and leaves the host's signals to the host's threads.
        sigset_t all, saved;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        pthread_t thread;
        const int error = pthread_create(&thread, nullptr, serve, this);
        pthread_sigmask(SIG_SETMASK, &saved, nullptr);
        if (error) return error;
        pthread_setname_np(thread, "infiniop");
        Processors::of_process().apply_to(thread); // or it would inherit a pinned caller's core
        pthread_detach(thread);
        return 0;
    }

    static void *serve(void *erased) {
        Pool &pool = *static_cast<Pool *>(erased);
        for (;;) {
            int seat = pool.seats_.wait([](int free_seats) { return free_seats > 0; });
            if (!pool.seats_.value.compare_exchange_strong(seat, seat - 1)) continue;
            pool.deal_.work(seat);
            ++pool.finished_.value;
            pool.finished_.wake(1);
        }
    }

    std::atomic<int> workers_{0};
    std::atomic<bool> taken_{false};
    Signal seats_, finished_;
    Deal deal_;
};

Pool pool;

// A forked child has none of the workers, so it starts again with an empty pool.
[[gnu::constructor]] void forget_workers_after_fork() {
    pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });
}

void run_on_host(HostPool host, const Job &job, int members) {
    Deal deal;
    deal.deal(job, members);
    const auto work = [](void *erased, int member) {
        const DefaultFloatMode mode; // The host's threads may flush subnormals.
        static_cast<Deal *>(erased)->work(member);
    };
    host.parallel_for(host.context, members, work, &deal);
}

} // namespace

Team::Team(Threads threads) : size_(threads.count), host_(threads.host) {
    if (host_.parallel_for) return;
    const int error = pool.grow(size_ - 1);
    if (!error) return;
    require(!threads.required, INFINI_STATUS_INTERNAL_ERROR, "cannot start {} threads: {}", size_,
            std::strerror(error));
    size_ = std::min(size_, pool.workers() + 1);
}

void Team::share(int64_t tasks, const void *body, void (*call)(const void *, int64_t, int)) const {
    const int members = int(std::min<int64_t>(size_, tasks));
    if (host_.parallel_for)
        run_on_host(host_, {tasks, body, call}, members);
    else
        pool.run({tasks, body, call}, members - 1);
}

} // namespace infiniop::cpu
