// Any series of infinirt's calls on the CPU, against a model of what they do to one array.
#pragma once

#include "choices.h"
#include "status.h"

#include <infinirt.h>

#include <utility>
#include <vector>

namespace fuzz {

#define RUNTIME(Name, ...) SUCCEEDS("infinirt" #Name, infinirt##Name(__VA_ARGS__))

class RuntimeTrial {
public:
    explicit RuntimeTrial(Choices &in) : in_(in) {}

    void perform() {
        for (int steps = 0; steps < 48 && !in_.exhausted(); ++steps) {
            (this->*in_.pick({&RuntimeTrial::write, &RuntimeTrial::use_graph,
                              &RuntimeTrial::use_event, &RuntimeTrial::allocate,
                              &RuntimeTrial::use_device}))();
            expect(memory_ == model_, "infinirt", "memory to hold what the model holds");
            expect(infinirtIsCapturing() == capturing_, "infinirt", "to know that it captures");
        }
        if (capturing_) infinirtStreamEndCapture(nullptr, nullptr);
        OK(infinirtGraphDestroy(graph_.handle));
        OK(infinirtGraphExecDestroy(exec_.handle));
        for (infinirtEvent_t event : events_)
            OK(infinirtEventDestroy(event));
        expect(held_ == 0, "infinirtCaptureCall", "each call's data to be released once");
    }

private:
    static constexpr size_t kBytes = 200;
    // A copy, or a fill if `value` is not negative.
    struct Write {
        size_t to, from, size;
        int value;
    };
    struct Graph {
        void *handle = nullptr;
        std::vector<Write> writes;
    };

    template <class T>
    T *or_null(T *valid) {
        return in_.one_in(8) ? nullptr : valid;
    }

    void model(const Write &w, bool queued) {
        if (queued && capturing_) return captured_.push_back(w);
        if (w.value < 0)
            memmove(&model_[w.to], &model_[w.from], w.size);
        else
            memset(&model_[w.to], w.value, w.size);
    }

    void write() {
        Write w = {in_.below(kBytes), in_.below(kBytes), 0, in_.one_in(2) ? -1 : int(in_.bytes(1))};
        w.size = in_.below(kBytes + 1 - std::max(w.to, w.from));
        void *to = or_null(&memory_[w.to]), *from = or_null(&memory_[w.from]);
        const auto kind = infinirtMemcpyKind_t(in_.integer(in_.below(4)));
        const bool queued = in_.one_in(2);
        bool done;
        if (w.value < 0)
            done = queued ? RUNTIME(MemcpyAsync, to, from, w.size, kind, nullptr)
                          : RUNTIME(Memcpy, to, from, w.size, kind);
        else
            done = queued ? RUNTIME(MemsetAsync, to, w.value, w.size, nullptr)
                          : RUNTIME(Memset, to, w.value, w.size);
        if (done && to && (from || w.value >= 0)) model(w, queued);
    }

    void use_graph() {
        void *made;
        switch (in_.below(5)) {
        case 0:
            capturing_ |= RUNTIME(StreamBeginCapture, nullptr,
                                  infinirtStreamCaptureMode_t(in_.integer(in_.below(3))));
            break;
        case 1:
            if (RUNTIME(StreamEndCapture, nullptr, or_null(&made))) {
                OK(infinirtGraphDestroy(graph_.handle));
                graph_ = {made, captured_};
            }
            capturing_ = false;
            captured_.clear();
            break;
        case 2: {
            std::vector<char> log(in_.below(3));
            infinirtGraphNode_t node;
            void **exec = or_null(&made), **first = or_null(&node);
            if (RUNTIME(GraphInstantiate, exec, graph_.handle, first, log.data(), log.size())) {
                OK(infinirtGraphExecDestroy(exec_.handle));
                exec_ = {made, graph_.writes};
            }
            break;
        }
        case 3:
            if (RUNTIME(GraphLuanch, exec_.handle, nullptr))
                for (const Write &w : exec_.writes)
                    model(w, true);
            break;
        default:
            ++held_;
            RUNTIME(
                CaptureCall, or_null(+[](void *) { return INFINI_STATUS_SUCCESS; }),
                [](void *held) { --*static_cast<int *>(held); }, &held_);
        }
    }

    void use_event() {
        infinirtEvent_t &event = events_[in_.below(2)];
        infinirtEventStatus_t status;
        float milliseconds;
        switch (in_.below(6)) {
        case 0: {
            OK(infinirtEventDestroy(std::exchange(event, nullptr)));
            const auto flags = uint32_t(in_.below(5));
            SUCCEEDS("infinirtEventCreate",
                     flags ? infinirtEventCreateWithFlags(or_null(&event), flags)
                           : infinirtEventCreate(or_null(&event)));
            break;
        }
        case 1: RUNTIME(EventRecord, event, nullptr); break;
        case 2: RUNTIME(EventQuery, event, or_null(&status)); break;
        case 3: RUNTIME(EventSynchronize, event); break;
        case 4: RUNTIME(StreamWaitEvent, nullptr, event); break;
        default: RUNTIME(EventElapsedTime, or_null(&milliseconds), events_[0], events_[1]);
        }
    }

    // No size is beyond the memory, since a sanitizer's allocator would end the process.
    void allocate() {
        void *block = nullptr, **out = or_null(&block);
        const size_t size = in_.below(256), way = in_.below(3);
        if (way == 0) RUNTIME(Malloc, out, size);
        if (way == 1) RUNTIME(MallocHost, out, size);
        if (way == 2) RUNTIME(MallocAsync, out, size, nullptr);
        expect(uintptr_t(block) % 64 == 0 && bool(block) == (out && size), "infinirtMalloc",
               "an aligned block, unless the size is 0");
        if (block) memset(block, 0, size);
        if (in_.one_in(3) && RUNTIME(FreeAsync, block, nullptr)) return;
        OK(in_.one_in(2) ? infinirtFreeHost(block) : infinirtFree(block));
    }

    void use_device() {
        auto device = infiniDevice_t(in_.one_in(2) ? in_.any_integer() : in_.below(12));
        int id = int(in_.integer(0)), counts[INFINI_DEVICE_TYPE_COUNT];
        const char *name;
        size_t bytes[2];
        infinirtStream_t stream = nullptr;
        switch (in_.below(9)) {
        case 0: RUNTIME(GetDeviceCount, device, or_null(counts)); break;
        case 1: RUNTIME(GetAllDeviceCount, or_null(counts)); break;
        case 2:
            SUCCEEDS("device look-up", infinirtGetDeviceName(device, id, or_null(&name)));
            break;
        case 3: RUNTIME(GetMemInfo, device, id, or_null(bytes), or_null(bytes + 1)); break;
        case 4: RUNTIME(GetDevice, or_null(&device), or_null(&id)); break;
        case 5: RUNTIME(DeviceSynchronize, ); break;
        case 6:
            if (RUNTIME(SetDevice, device, id)) OK(infinirtSetDevice(INFINI_DEVICE_CPU, 0));
            break;
        case 7:
            RUNTIME(StreamCreate, or_null(&stream));
            RUNTIME(StreamSynchronize, stream);
            OK(infinirtStreamDestroy(stream));
            break;
        default: CHECK(infiniStatusName(infiniStatus_t(device)));
        }
    }

    Choices &in_;
    std::vector<uint8_t> memory_ = std::vector<uint8_t>(kBytes), model_ = memory_;
    bool capturing_ = false;
    std::vector<Write> captured_;
    Graph graph_, exec_;
    infinirtEvent_t events_[2] = {};
    int held_ = 0;
};

} // namespace fuzz
