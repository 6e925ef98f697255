#pragma once

#include "core/backend.h"
#include "core/checks.h"
#include "cpu/machine/isa.h"
#include "cpu/machine/thread_count.h"

#include <infiniop/handle.h>

#include <atomic>
#include <memory>

struct InfiniopHandle {
    // InfiniCore's clients read these two at the start of the object.
    infiniDevice_t device;
    int device_id;

    std::atomic<int> threads;
    std::atomic<infiniop::cpu::Isa> isa;
    std::atomic<infiniop::Checks> checks{infiniop::Checks::kDefault};
    std::atomic<bool> threads_required{false};
    infiniop::cpu::HostPool host_pool{};

    // Makes a backend with the handle's current settings.
    std::unique_ptr<infiniop::Backend> backend() const;
};
