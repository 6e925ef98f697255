// A function with a stack of its own, which runs only between `resume` and `suspend`.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <memory>

namespace infiniop::sim {

class Fibre {
public:
    // Abandons whatever was running, so that must own nothing. `entry` must not throw.
    void start(void (*entry)()) {
        getcontext(&own_);
        own_.uc_stack.ss_sp = stack_.get();
        own_.uc_stack.ss_size = kStackBytes;
        own_.uc_link = &resumer_;
        makecontext(&own_, entry, 0);
    }
    void resume() { swapcontext(&resumer_, &own_); }
    void suspend() { swapcontext(&own_, &resumer_); }

private:
    // More than all of a core's NRAM. Only the pages in use cost anything.
    static constexpr size_t kStackBytes = 1 << 20;

    std::unique_ptr<std::byte[]> stack_{new std::byte[kStackBytes]};
    ucontext_t own_, resumer_;
};

} // namespace infiniop::sim
