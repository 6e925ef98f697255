// Creates and runs one drawn call, and holds the library to the promises of infiniop.h.
#pragma once

#include "../native/racer.h"
#include "memory.h"
#include "samplers.h"

#include <infinirt.h>

namespace fuzz {

template <class T>
using Owned = std::unique_ptr<T, infiniStatus_t (*)(T *)>;
using Descriptor = Owned<InfiniopDescriptor>;

inline Owned<InfiniopHandle> draw_handle(Choices &in) {
    infiniopHandle_t handle;
    const auto device = infiniDevice_t(in.rarely() ? in.integer(INFINI_DEVICE_BANG) : 0);
    if (!SUCCEEDS("device look-up",
                  infiniopCreateHandleOnDevice(&handle, device, int(in.integer(0)))))
        OK(infiniopCreateHandle(&handle));
    OK(infiniopSetThreadCount(handle, 1));
    // The pool keeps its threads, so only counts that are small or have to be refused are tried.
    const int threads = in.rarely() ? in.pick({0, -1, INFINIOP_MAX_THREADS + 1, INT32_MAX})
                                    : in.pick({1, 2, 3, 4, 7, 18});
    SUCCEEDS("handle", infiniopSetThreadCount(handle, threads));
    const char *isa = in.rarely() ? in.pick<const char *>({"avx512", "", nullptr})
                                  : infiniopAvailableIsa(int(in.below(2)) * int(in.below(3)));
    if (isa || in.rarely()) SUCCEEDS("handle", infiniopSetIsa(in.or_null(handle), isa));
    if (in.one_in(16))
        SUCCEEDS("handle",
                 infiniopSetChecks(handle, in.rarely() ? "ggml" : in.or_null("ggml-cuda")));
    if (in.rarely()) {
        int count;
        SUCCEEDS("handle", infiniopGetThreadCount(in.or_null(handle), in.or_null(&count)));
        SUCCEEDS("handle", infiniopGetIsa(in.or_null(handle), in.or_null(&isa)));
        SUCCEEDS("handle", infiniopGetChecks(in.or_null(handle), in.or_null(&isa)));
    }
    return {handle, infiniopDestroyHandle};
}

class Trial {
public:
    Trial(const Operator &op, Choices &in) : op_(op), in_(in), call_(in), tensors_(call_.tensors) {
        op.recipe(call_);
        // Sharing memory is only allowed where the layouts are the same, so they mostly are.
        if (!in.one_in(8)) return;
        guest_ = in.below(tensors_.size() + 1);
        host_ = in.below(tensors_.size());
        if (guest_ < tensors_.size() && tensors_[guest_].shape == tensors_[host_].shape &&
            guest_ >= op.undescribed(tensors_.size(), call_.at_creation.size()) && !in.one_in(4))
            tensors_[guest_].strides = tensors_[host_].strides;
    }

    // Whether the operator ran.
    bool perform() {
        const auto handle = draw_handle(in_);
        const Descriptor desc = create(in_.or_null(handle.get()));
        if (!desc || !inspect(desc.get())) return false;
        for (Tensor &tensor : tensors_) {
            tensor.measure();
            const bool absent = tensor.rules & Tensor::kAbsent;
            call_.runnable &= absent || (count(tensor.shape) <= kMostElements &&
                                         tensor.end - tensor.begin <= kMostBytes);
        }
        if (!call_.runnable || !place(desc.get())) return false;
        if (in_.rarely()) {
            pass_other_descriptor(handle.get());
            return false;
        }

        const bool twice = call_.repeatable && guest_ == host_ && in_.one_in(4);
        const std::vector<Block> saved = twice ? blocks_ : std::vector<Block>();
        if (!run(desc.get(), true)) return false;
        if (twice) run_again(handle.get(), saved);
        if (kCanRace && !twice && guest_ == host_ && in_.one_in(4)) race(desc.get());
        return true;
    }

private:
    // Larger calls are only created.
    static constexpr int64_t kMostElements = 1 << 20, kMostBytes = 1 << 22;

    // The tensor descriptors are gone by the time that it runs.
    Descriptor create(infiniopHandle_t handle, bool spoil = true) {
        infiniopOperatorDescriptor_t desc = nullptr;
        Values values = {handle, spoil ? in_.or_null(&desc) : &desc};
        std::vector<Owned<InfiniopTensorDescriptor>> layouts;
        for (size_t i = op_.undescribed(tensors_.size(), call_.at_creation.size());
             i < tensors_.size(); ++i) {
            const Tensor &tensor = tensors_[i];
            infiniopTensorDescriptor_t layout = nullptr;
            const size_t *shape = tensor.shape.data();
            if (!(tensor.rules & Tensor::kAbsent) &&
                !SUCCEEDS(
                    "tensor descriptor",
                    infiniopCreateTensorDescriptor(
                        &layout, tensor.shape.size(), spoil && in_.one_in(256) ? nullptr : shape,
                        tensor.strides.empty() ? nullptr : tensor.strides.data(), tensor.dtype)))
                return {nullptr, infiniopDestroyDescriptor};
            layouts.emplace_back(layout, infiniopDestroyTensorDescriptor);
            values.push_back(layout);
        }
        values.insert(values.end(), call_.at_creation.begin(), call_.at_creation.end());
        const bool created = SUCCEEDS(op_.name_in_messages, op_.create(values));
        expect(created == bool(desc), op_.name, "a descriptor just when it succeeds");
        return {desc, infiniopDestroyDescriptor};
    }

    // Whether it is the CPU's. BANG's would need memory of that device.
    bool inspect(infiniopOperatorDescriptor_t desc) {
        if (in_.one_in(16)) {
            const char *path;
            int id;
            SUCCEEDS("mul_mat", infiniopGetMulMatPath(in_.or_null(desc), in_.or_null(&path)));
            SUCCEEDS("descriptor",
                     infiniopGetDescriptorDeviceId(in_.or_null(desc), in_.or_null(&id)));
            size_t bytes;
            SUCCEEDS("descriptor",
                     infiniopGetDescriptorTableSize(in_.or_null(desc), in_.or_null(&bytes)));
            SUCCEEDS(op_.name_in_messages, infiniopGetWorkspaceSize(desc, nullptr));
        }
        infiniDevice_t device;
        OK(infiniopGetDescriptorDeviceType(desc, &device));
        return device == INFINI_DEVICE_CPU;
    }

    bool takes_workspace() const {
        return op_.takes_workspace(tensors_.size() + call_.at_run.size());
    }

    bool size_workspace(infiniopOperatorDescriptor_t desc) {
        size_t bytes;
        OK(infiniopGetWorkspaceSize(desc, &bytes));
        expect(takes_workspace() || bytes == 0, op_.name, "to need no workspace");
        workspace_ = {INFINI_DTYPE_BYTE, {bytes}, Tensor::kOutput};
        workspace_.measure();
        return bytes <= 4 * kMostBytes;
    }

    Tensor &slot(size_t i) { return i < tensors_.size() ? tensors_[i] : workspace_; }
    Block &block(size_t i) { return blocks_[i == guest_ ? host_ : i]; }

    // Each tensor gets a block that just holds it, but the guest lies somewhere in its host's.
    bool place(infiniopOperatorDescriptor_t desc) {
        if (!size_workspace(desc)) return false;
        const int64_t shift =
            guest_ != host_ && in_.one_in(2)
                ? int8_t(in_.bytes(1)) * int64_t(Unit(slot(guest_).dtype).alignment())
                : 0;
        for (size_t i = 0; i <= tensors_.size(); ++i) {
            Tensor &tensor = slot(i);
            int64_t begin = tensor.begin, end = tensor.end;
            if (i == host_ && guest_ != host_) {
                begin = std::min(begin, shift + slot(guest_).begin);
                end = std::max(end, shift + slot(guest_).end);
            }
            const size_t phase = in_.one_in(2) ? in_.below(64) * Unit(tensor.dtype).alignment() : 0;
            blocks_.emplace_back(end - begin, begin + phase + in_.one_in(128));
            tensor.data = blocks_.back().data() - begin;
        }
        if (guest_ != host_) slot(guest_).data = slot(host_).data + shift;
        std::memset(workspace_.data, in_.pick({0xff, 0, 0x7f}), workspace_.end);
        for (const Tensor &tensor : tensors_)
            if (!(tensor.rules & Tensor::kOutput) || in_.one_in(8)) tensor.fill(in_);
        return true;
    }

    // The run function, called directly or by way of a graph.
    infiniStatus_t launch(const Values &values, bool captured) {
        if (!captured) return op_.run(values);
        infinirtGraph_t graph;
        infinirtGraphExec_t exec;
        OK(infinirtStreamBeginCapture(nullptr, INFINIRT_STREAM_CAPTURE_MODE_GLOBAL));
        infiniStatus_t status = op_.run(values);
        OK(infinirtStreamEndCapture(nullptr, &graph));
        OK(infinirtGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
        OK(infinirtGraphDestroy(graph));
        if (status == INFINI_STATUS_SUCCESS) status = infinirtGraphLuanch(exec, nullptr);
        OK(infinirtGraphExecDestroy(exec));
        return status;
    }

    Values arguments(infiniopOperatorDescriptor_t desc, bool spoil, bool cut_short) {
        const auto pointer = [&](const Tensor &tensor) {
            return spoil && in_.one_in(tensor.run ? 128 : 2) ? nullptr : tensor.data;
        };
        Values values = {desc};
        if (takes_workspace())
            values.insert(values.end(), {pointer(workspace_), workspace_.end - cut_short});
        for (const Tensor &tensor : tensors_)
            values.push_back(pointer(tensor));
        values.insert(values.end(), call_.at_run.begin(), call_.at_run.end());
        values.push_back(nullptr);
        return values;
    }

    bool run(infiniopOperatorDescriptor_t desc, bool spoil) {
        const bool cut_short = spoil && workspace_.end > 0 && in_.rarely();
        const Values values = arguments(desc, spoil, cut_short);
        const std::string shared = inputs_in_shared_block();
        for (Block &each : blocks_) {
            each.remember();
            each.fence(true);
        }
        const bool ran = SUCCEEDS(op_.name_in_messages, launch(values, spoil && in_.one_in(16)));
        for (Block &each : blocks_)
            each.fence(false);

        expect(!ran || !cut_short, op_.name, "a short workspace to be refused");
        // A sampler's row that fails on its data does not stop the others.
        const bool wrote = ran || strstr(infiniLastError(), "so it has no token") ||
                           strstr(infiniLastError(), "has no candidates");
        for (size_t i = 0; i <= tensors_.size(); ++i) {
            const Tensor &tensor = slot(i);
            if (&tensor == &workspace_ || (wrote && tensor.rules & Tensor::kOutput))
                tensor.for_each_run(
                    [&](int64_t at) { block(i).excuse(tensor.data + at, tensor.run); });
        }
        for (const Block &each : blocks_)
            expect(each.unchanged(), op_.name,
                   wrote ? "only its outputs to be written" : "a refused call to write nothing");
        expect(shared == inputs_in_shared_block(), op_.name,
               "an overlap with an input to be refused");
        return ran;
    }

    // Runs it again and again while a thread rewrites the inputs. Only a stray access is a fault.
    void race(infiniopOperatorDescriptor_t desc) {
        std::vector<Racer::Region> regions;
        Random random{in_.bytes(1)};
        // Contents of any bits, after those that the call was accepted with.
        const auto add = [&](uint8_t *data, size_t size) {
            std::string noise(size, 0);
            for (char &byte : noise)
                byte = char(random());
            regions.push_back({data, {Racer::bytes_of(data, size), noise}});
        };
        for (const auto &[data, size] : call_.numbers)
            add(data, size);
        for (const Tensor &tensor : tensors_) {
            if (tensor.rules & Tensor::kOutput || tensor.run == 0) continue;
            add(tensor.data + tensor.begin, tensor.end - tensor.begin);
            for (int other = 0; other < 3; ++other) {
                tensor.fill(in_);
                regions.back().contents.push_back(
                    Racer::bytes_of(tensor.data + tensor.begin, tensor.end - tensor.begin));
            }
        }

        const Values values = arguments(desc, false, false);
        for (Block &each : blocks_) {
            each.remember();
            each.fence(true);
        }
        {
            const Racer racer(std::move(regions));
            for (int call = 0; call < 16; ++call)
                SUCCEEDS(op_.name_in_messages, op_.run(values));
        }
        for (size_t i = 0; i <= tensors_.size(); ++i) {
            blocks_[i].fence(false);
            blocks_[i].excuse(slot(i).data + slot(i).begin, slot(i).end - slot(i).begin);
            expect(blocks_[i].unchanged(), op_.name, "a race to leave other memory alone");
        }
    }

    // Those that must survive, although an output or the workspace may lie among their elements.
    std::string inputs_in_shared_block() {
        if (guest_ == host_) return "";
        const bool in_place = guest_ < tensors_.size() && slot(guest_).data == slot(host_).data;
        std::string all;
        for (size_t i : {guest_, host_})
            if (!in_place && !(slot(i).rules & Tensor::kOutput)) all += slot(i).contents();
        return all;
    }

    void pass_other_descriptor(infiniopHandle_t handle) {
        const Operator &other = operators[in_.below(operators.size())];
        // An operator and its Ex form take each other's descriptors.
        if (letters(other.name_in_messages) == letters(op_.name_in_messages)) return;
        const Descriptor desc = Trial(other, in_).create(handle);
        expect(!run(desc.get(), false), op_.name, "NULL or another's descriptor to be refused");
    }

    std::string outputs() const {
        std::string all;
        for (const Tensor &tensor : tensors_)
            if (tensor.rules & Tensor::kOutput) all += tensor.contents();
        return all;
    }

    // This also shows up reads of the workspace before it is written, which no sanitizer here sees.
    void run_again(infiniopHandle_t handle, const std::vector<Block> &saved) {
        const std::string first = outputs();
        for (size_t i = 0; i < tensors_.size(); ++i)
            blocks_[i].restore(saved[i]);
        OK(infiniopSetThreadCount(handle, in_.pick({1, 2, 5})));
        const Descriptor desc = create(handle, false);
        expect(bool(desc), op_.name, "any thread count to be accepted");
        if (!size_workspace(desc.get())) return;
        blocks_.back() = Block(workspace_.end, in_.below(64));
        workspace_.data = blocks_.back().data();
        expect(run(desc.get(), false) && outputs() == first, op_.name,
               "the same result with another workspace and thread count");
    }

    const Operator &op_;
    Choices &in_;
    Call call_;
    std::vector<Tensor> &tensors_;
    Tensor workspace_{INFINI_DTYPE_BYTE, {0}};
    std::vector<Block> blocks_;   // for each tensor, then for the workspace
    size_t guest_ = 0, host_ = 0; // two of those that share memory, unless they are equal
};

} // namespace fuzz
