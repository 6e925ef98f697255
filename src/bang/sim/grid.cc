#include "bang/sim/grid.h"

#include "bang/sim/fibre.h"
#include "bang/sim/hardware.h"
#include "bang/sim/on_chip.h"
#include "bang/sim/races.h"

#include <intrinsics.h>

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <exception>
#include <numeric>
#include <string>
#include <utility>

namespace infiniop::sim {
namespace {

constexpr int kMemoryCore = kCoresPerCluster;
// Makes an endless wait a fault. A pass over all of GDRAM in tiles of 32 KiB takes 2^17 copies.
constexpr int kMaxInstructionsBetweenBarriers = 1 << 24;

enum class State { kRunnable, kAtIpuBarrier, kAtFullBarrier, kReturned };

// The start of a vector result that is still in its pipeline. NRAM holds poison meanwhile.
class Withheld {
public:
    void hide(void *place, size_t bytes) {
        place_ = place;
        bytes_ = std::min(bytes, sizeof value_);
        std::memcpy(value_, place, bytes_);
        std::memset(place, kPoison, bytes_);
    }
    void deliver() {
        if (place_) std::memcpy(std::exchange(place_, nullptr), value_, bytes_);
    }

private:
    void *place_ = nullptr;
    size_t bytes_ = 0;
    std::byte value_[kAlignment];
};

struct Core {
    Fibre fibre;
    OnChipMemory nram{"NRAM"};
    Withheld withheld;
    State state;
    Place place;
    const char *instruction;
    int instructions; // since the last barrier
};

// A launch's jobs run back to back on one cluster, with no barrier between them, as on a card whose
// other clusters are busy. A job still finds poison in SRAM, since it may be the first there.
struct Cluster {
    Core cores[kCoresPerCluster + 1];
    OnChipMemory sram{"SRAM"};
};

// SplitMix64's finaliser.
uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// For the calling fibre alone, whose context holds the floating-point mode.
void flush_subnormals() {
    std::fenv_t mode;
    std::fegetenv(&mode);
#if defined(__x86_64__)
    mode.__mxcsr |= 0x8040; // in results, and in operands
#elif defined(__aarch64__)
    mode.__fpcr |= 1 << 24;
#endif
    std::fesetenv(&mode);
}

class Grid;
Grid *running;

class Grid {
public:
    Grid(const KernelLaunch &launch, Gdram &gdram, Cluster &cluster)
        : launch_(launch), gdram_(gdram), cluster_(cluster), random_(trait()) {}

    void run() {
        const cnrtDim3_t size = launch_.tasks;
        const int64_t jobs = int64_t(size.x / tasks_per_job()) * size.y * size.z;
        // Not a shuffle, so that a large grid needs no table; any two jobs still meet both ways.
        const int64_t first = random() % jobs;
        const bool backwards = random() % 2;
        for (int64_t i = 0; i < jobs; ++i)
            run_job((first + (backwards ? jobs - i : i)) % jobs);
    }

    uint64_t trait() const { return scramble(launch_.seed + 1); }
    uint64_t random() { return scramble(++random_); }
    const Card &card() const { return launch_.card; }
    cnrtDim3_t size() const { return launch_.tasks; }
    bool on_memory_core() const { return now_.on_memory_core; }
    Core &core() { return cluster_.cores[now_.core]; }

    OnChipMemory &on_chip(Space space) {
        if (space == Space::kNram) return core().nram;
        if (!is_union()) fault(kTrap, "a Block task has no SRAM");
        return cluster_.sram;
    }

    std::byte *access(Space space, const char *name, const void *address, size_t bytes,
                      bool writes) {
        if (space == Space::kGdram) {
            std::byte *stored = gdram_.resolve(name, address, bytes);
            gdram_races_.note(address, bytes, writes, now_);
            (writes ? counts().global_bytes_written : counts().global_bytes_read) += bytes;
            return stored;
        }
        if (space == Space::kNram && on_memory_core()) fault(kTrap, "this core has no NRAM");
        on_chip(space).check(name, address, bytes);
        if (space == Space::kSram) sram_races_.note(address, bytes, writes, now_);
        return static_cast<std::byte *>(const_cast<void *>(address));
    }

    void wait(State barrier) {
        if (!is_union()) fault(kTrap, "a barrier does not synchronise Block tasks");
        if (barrier == State::kAtIpuBarrier && on_memory_core()) return;
        core().state = barrier;
        core().instructions = 0;
        core().fibre.suspend();
    }

private:
    bool is_union() const { return launch_.type == cnrtFuncTypeUnion1; }
    int tasks_per_job() const { return is_union() ? kCoresPerCluster : 1; }
    int participants() const { return is_union() ? kCoresPerCluster + 1 : 1; }

    void run_job(int64_t job) {
        const cnrtDim3_t size = launch_.tasks;
        now_.job = job;
        cluster_.sram.reset(card().sram_bytes);
        for (int i = 0; i < participants(); ++i) {
            Core &core = cluster_.cores[i];
            const int64_t task = job * tasks_per_job() + i;
            core.place = {int(task % size.x), int(task / size.x % size.y),
                          int(task / size.x / size.y)};
            core.state = State::kRunnable;
            core.instruction = "the start";
            core.instructions = 0;
            core.nram.reset(card().nram_bytes);
            core.withheld = {};
            core.fibre.start([] { running->run_task(); });
        }
        do
            run_until_blocked();
        while (release_barrier());
        cluster_.sram.check_fences();
    }

    void run_task() noexcept {
        try {
            if (trait() / 15 % 2) flush_subnormals();
            launch_.body();
            core().instruction = "the end";
            core().nram.check_fences();
            core().state = State::kReturned;
        } catch (...) {
            failure_ = std::current_exception();
        }
    }

    void run_until_blocked() {
        int order[kCoresPerCluster + 1];
        std::iota(order, order + participants(), 0);
        for (int left = participants(); left > 0; --left) {
            std::swap(order[random() % left], order[left - 1]);
            now_.core = order[left - 1];
            now_.on_memory_core = now_.core == kMemoryCore;
            if (core().state == State::kRunnable) core().fibre.resume();
            if (failure_) report_failure();
        }
    }

    [[noreturn]] void report_failure() {
        try {
            std::rethrow_exception(failure_);
        } catch (const Fault &cause) {
            fault(kTrap, "%s of job %lld, at %s: %s", core_name(now_.core).c_str(),
                  static_cast<long long>(now_.job), core().instruction, cause.text);
        }
    }

    // False when the job has ended.
    bool release_barrier() {
        Core *cores = cluster_.cores;
        const State state = cores[0].state;
        const int awaited = state == State::kAtIpuBarrier ? kCoresPerCluster : participants();
        for (int i = 1; i < awaited; ++i)
            if (cores[i].state != state)
                fault(kTrap, "deadlock in job %lld: core 0 is at %s, but %s is at %s",
                      static_cast<long long>(now_.job), cores[0].instruction, core_name(i).c_str(),
                      cores[i].instruction);
        if (state == State::kReturned) return false;
        for (int i = 0; i < awaited; ++i)
            cores[i].state = State::kRunnable;
        ++now_.barriers;
        now_.full_barriers += state == State::kAtFullBarrier;
        ++counts().barriers;
        return true;
    }

    static std::string core_name(int core) {
        return core == kMemoryCore ? "the memory core" : "core " + std::to_string(core);
    }

    const KernelLaunch &launch_;
    Gdram &gdram_;
    Cluster &cluster_;
    uint64_t random_;
    Moment now_{};
    RaceDetector gdram_races_{Space::kGdram}, sram_races_{Space::kSram};
    std::exception_ptr failure_;
};

} // namespace

void run_grid(const KernelLaunch &launch, Gdram &gdram) {
    static Cluster &cluster = *new Cluster;
    const auto grid = std::make_unique<Grid>(launch, gdram, cluster);
    running = grid.get();
    grid->run();
}

Counts &counts() {
    static Counts totals;
    return totals;
}

void begin_instruction(const char *name) {
    Core &core = running->core();
    core.withheld.deliver();
    core.instruction = name;
    if (++core.instructions > kMaxInstructionsBetweenBarriers)
        fault(kTrap, "the task seems to loop for ever");
}

std::byte *access(Space space, const char *name, const void *address, size_t bytes, bool writes) {
    return running->access(space, name, address, bytes, writes);
}

void withhold(void *result, size_t bytes) { running->core().withheld.hide(result, bytes); }

const Card &running_card() { return running->card(); }
uint64_t hardware_trait() { return running->trait(); }
uint64_t random_choice() { return running->random(); }

void *declare(Space space, const char *name, size_t bytes) {
    begin_instruction("a declaration");
    return running->on_chip(space).declare(name, bytes);
}

Place task_place() {
    if (!running->on_memory_core()) return running->core().place;
    begin_instruction("taskId");
    fault(kTrap, "its value on this core is unknown");
}

Place grid_size() {
    const cnrtDim3_t size = running->size();
    return {int(size.x), int(size.y), int(size.z)};
}

bool intrinsics::__is_mpu() { return running->on_memory_core(); }

void intrinsics::__sync_compute() { begin_instruction(__func__); }

void intrinsics::__sync_all() {
    begin_instruction(__func__);
    running->wait(State::kAtFullBarrier);
}

void intrinsics::__sync_all_ipu() {
    begin_instruction(__func__);
    running->wait(State::kAtIpuBarrier);
}

} // namespace infiniop::sim
