// A queue does its work as late as it may: when something waits for it. Code that forgets to wait
// therefore never sees a result.
#pragma once

#include "bang/sim/fault.h"

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <utility>

namespace infiniop::sim {

class Queue {
public:
    std::chrono::steady_clock::duration kernel_time{}; // so far

    // Returns the position just after this work.
    uint64_t push(std::function<void()> work) {
        pending_.push_back(std::move(work));
        return done_ + pending_.size();
    }

    bool has_reached(uint64_t position) const { return done_ >= position; }

    // Work that follows a fault is dropped, until that has been reported.
    void advance_to(uint64_t position) {
        while (!has_reached(position)) {
            const std::function<void()> work = std::move(pending_.front());
            pending_.pop_front();
            ++done_;
            try {
                if (!fault_) work();
            } catch (const Fault &raised) {
                fault_ = raised;
            }
        }
    }

    void report_fault() {
        if (fault_) throw *std::exchange(fault_, std::nullopt);
    }

    void finish() { advance_to(done_ + pending_.size()); }

private:
    std::deque<std::function<void()>> pending_;
    uint64_t done_ = 0;
    std::optional<Fault> fault_;
};

} // namespace infiniop::sim
