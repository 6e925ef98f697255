// A thread that rewrites memory for as long as this object lives.
#pragma once

#include <sys/prctl.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

// ThreadSanitizer would rightly report every write.
#ifdef __SANITIZE_THREAD__
constexpr bool kCanRace = false;
#else
constexpr bool kCanRace = true;
#endif

class Racer {
public:
    struct Region {
        void *data;
        std::vector<std::string> contents; // it gets each in turn
    };

    explicit Racer(std::vector<Region> regions)
        : regions_(std::move(regions)), thread_([this] { write(); }) {
        while (turns_ == 0)
            std::this_thread::yield();
    }
    // Leaves each region with its first contents.
    ~Racer() {
        done_ = true;
        thread_.join();
        fill(0);
    }

    template <class T>
    static std::string bytes_of(const T *data, size_t count) {
        return std::string(reinterpret_cast<const char *>(data), count * sizeof(T));
    }

private:
    void fill(size_t turn) const {
        for (const auto &[data, contents] : regions_) {
            const std::string &bytes = contents[turn % contents.size()];
            if (!bytes.empty()) std::memcpy(data, bytes.data(), bytes.size());
        }
    }

    // A short sleep lets checks pass, and makes this thread interrupt a call even on one core.
    void write() {
        prctl(PR_SET_TIMERSLACK, 1);
        while (!done_) {
            const size_t turn = turns_++;
            fill(turn);
            if (turn % 7 < 3) std::this_thread::sleep_for(std::chrono::microseconds(turn % 23));
        }
    }

    const std::vector<Region> regions_;
    std::atomic<bool> done_{false};
    std::atomic<size_t> turns_{0};
    std::thread thread_;
};
