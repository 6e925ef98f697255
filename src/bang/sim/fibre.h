// A function with a stack of its own, which runs only between `resume` and `suspend`.
#pragma once

#include <ucontext.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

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
    void resume() {
        const Stack resumer = announce({stack_.get(), kStackBytes, fake_frames_});
        swapcontext(&resumer_, &own_);
        fake_frames_ = announce(resumer).fake_frames;
    }
    void suspend() { swapcontext(&own_, &resumer_); }

private:
    struct Stack {
        const void *bottom;
        size_t bytes;
        void *fake_frames;
    };

    // AddressSanitizer must know the stack in use to clean it for an exception. Returns the last.
    static Stack announce([[maybe_unused]] Stack next) {
        Stack last{};
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_start_switch_fiber(&last.fake_frames, next.bottom, next.bytes);
        __sanitizer_finish_switch_fiber(next.fake_frames, &last.bottom, &last.bytes);
#endif
        return last;
    }

    // More than all of a core's NRAM. Only the pages in use cost anything.
    static constexpr size_t kStackBytes = 1 << 20;

    std::unique_ptr<std::byte[]> stack_{new std::byte[kStackBytes]};
    ucontext_t own_, resumer_;
    void *fake_frames_ = nullptr;
};

} // namespace infiniop::sim
