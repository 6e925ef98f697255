// ggml's threads as infiniop's parallel-for, so that the cores have one pool. They all enter a node
// together: the first leads, by calling the operator, and the others serve its parallel loops.
#pragma once

#include "ggml/abi.h"

#include <infiniop/handle.h>

#include <sched.h>

#include <atomic>

namespace infiniop::ggml {

class Crew {
public:
    // Runs `body` with `threads` threads at its disposal, and passes its verdict to them.
    template <class Body>
    bool lead(Tensor &node, int threads, const Body &body) {
        if (threads == 1) return body();
        threads_ = threads;
        round_.store(0, std::memory_order_relaxed);
        finished_.store(0, std::memory_order_relaxed);
        __atomic_store_n(&node.spare, this, __ATOMIC_RELEASE);
        const bool verdict = body();
        // After one round, every thread has found the crew.
        if (round_.load(std::memory_order_relaxed) == 0) parallel_for(this, 0, nullptr, nullptr);
        __atomic_store_n(&node.spare, nullptr, __ATOMIC_RELAXED);
        // ggml's barrier after the node keeps these fields unchanged until all have read them.
        verdict_ = verdict;
        round_.store(kDismissed, std::memory_order_release);
        return verdict;
    }

    // Returns the leader's verdict.
    static bool serve(const Tensor &node, int index) {
        Crew *crew;
        wait([&] {
            return crew = static_cast<Crew *>(__atomic_load_n(&node.spare, __ATOMIC_ACQUIRE));
        });
        for (int served = 0;; ++served) {
            int round;
            wait([&] { return (round = crew->round_.load(std::memory_order_acquire)) != served; });
            if (round == kDismissed) return crew->verdict_;
            crew->do_part(index);
            crew->finished_.fetch_add(1, std::memory_order_release);
        }
    }

    // An infiniopParallelFor_t, whose context is the crew.
    static void parallel_for(void *context, int count, infiniopWork_t work, void *job) {
        Crew &crew = *static_cast<Crew *>(context);
        crew.count_ = count;
        crew.work_ = work;
        crew.job_ = job;
        const int round = crew.round_.load(std::memory_order_relaxed) + 1;
        crew.round_.store(round, std::memory_order_release);
        crew.do_part(0);
        const int all = round * (crew.threads_ - 1);
        wait([&] { return crew.finished_.load(std::memory_order_acquire) == all; });
    }

private:
    static constexpr int kDismissed = -1;

    // A descriptor is made for the crew's size, so `count_` is no more than that.
    void do_part(int index) const {
        if (index < count_) work_(job_, index);
    }

    // Waits are short, so this spins: OpenMP's barrier would make a system call each time. Yielding
    // lets more threads than cores make progress.
    template <class Condition>
    static void wait(const Condition &is_met) {
        constexpr int kSpinsPerYield = 256;
        for (unsigned spins = 1; !is_met(); ++spins) {
            if (spins % kSpinsPerYield == 0) sched_yield();
#ifdef __x86_64__
            __builtin_ia32_pause();
#endif
        }
    }

    // What the leader writes shares one cache line, and what the others write has its own.
    alignas(64) std::atomic<int> round_{0};
    int threads_ = 1, count_ = 0;
    infiniopWork_t work_ = nullptr;
    void *job_ = nullptr;
    bool verdict_ = false;
    alignas(64) std::atomic<int> finished_{0};
};

} // namespace infiniop::ggml
