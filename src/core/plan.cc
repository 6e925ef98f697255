#include "core/plan.h"

#include "core/overlap.h"

namespace infiniop {
namespace {

void require_outside_workspace(const char *name, const void *data, ByteRange bytes,
                               const CallMemory &memory) {
    require(!ranges_meet(data, bytes, memory.workspace, {0, int64_t(memory.workspace_bytes)}),
            kBadParam, "{} at {} overlaps the workspace at {}", name, data, memory.workspace);
}

void require_apart(const char *out_name, const Tensor &out, const void *out_data, const char *name,
                   const Tensor &other, const void *data) {
    require(!overlap(out, out_data, other, data), kBadParam,
            "{} at {} overlaps {} at {}, which would corrupt the result", out_name, out_data, name,
            data);
}

} // namespace

Operand Plan::declare(const char *name, infiniopTensorDescriptor_t tensor, Kind kind,
                      bool written) {
    require(tensor || kind == kOptional, INFINI_STATUS_NULL_POINTER, "the descriptor of {} is NULL",
            name);
    const Operand operand = tensor ? Operand(name, *tensor) : Operand(name);
    require(!operand.quantized() || kind >= kMayBeQuantized, kBadDtype,
            "{} has dtype {}, expected one that is not quantised", name, operand.dtype);
    require(!operand.packed() || kind == kMayBePacked, kBadDtype,
            "{} has dtype {}, expected one that is not packed", name, operand.dtype);
    slots_.push_back({operand, operand.storage(), written});
    return slots_.back().operand;
}

Operand Plan::input(const char *name, infiniopTensorDescriptor_t tensor, Kind kind) {
    return declare(name, tensor, kind, false);
}

Operand Plan::output(const char *name, infiniopTensorDescriptor_t tensor, Kind kind) {
    const Operand out = declare(name, tensor, kind, true);
    require(!overlaps_itself(out.storage()), kBadStrides,
            "{} has shape {} and strides {}, but an output must not overlap itself", name,
            out.shape, out.strides);
    return out;
}

size_t Plan::slot_of(std::string_view name) const {
    size_t slot = 0;
    while (slots_.at(slot).operand.name != name)
        ++slot;
    return slot;
}

void Plan::allow_in_place(const Operand &out, const Operand &in) {
    const bool same_layout = (out.shape == in.shape && out.strides == in.strides) ||
                             (out.count == in.count && out.dense() && in.dense());
    const bool same_size = out.quantized() || in.quantized()
                               ? out.dtype == in.dtype
                               : out.element_bytes == in.element_bytes;
    if (same_size && same_layout) slots_[slot_of(out.name)].may_equal |= 1u << slot_of(in.name);
}

std::vector<Operand> Plan::operands() const {
    std::vector<Operand> all;
    for (const Slot &slot : slots_)
        all.push_back(slot.operand);
    return all;
}

bool Plan::writes_nothing() const {
    return std::none_of(slots_.begin(), slots_.end(),
                        [](const Slot &slot) { return slot.written && !slot.operand.empty(); });
}

void CallMemory::require_unwritten(const char *name, const void *array, size_t bytes) const {
    if (bytes == 0) return;
    const ByteRange range = {0, int64_t(bytes)};
    require_outside_workspace(name, array, range, *this);
    for (size_t i = 0; i < plan.slots_.size(); ++i) {
        const Operand &out = plan.slots_[i].operand;
        if (!plan.slots_[i].written || !ranges_meet(array, range, data[i], out.bytes)) continue;
        require(!overlap(Tensor(1, &bytes, nullptr, INFINI_DTYPE_BYTE), array,
                         plan.slots_[i].storage, data[i]),
                kBadParam, "{} at {} overlaps {} at {}", name, array, out.name, data[i]);
    }
}

void CallMemory::require_room(const Operand &out, int64_t bytes) const {
    const size_t own = plan.slot_of(out.name);
    const Tensor whole({bytes}, INFINI_DTYPE_BYTE);
    require_outside_workspace(out.name, data[own], whole.bytes, *this);
    for (size_t i = 0; i < plan.slots_.size(); ++i)
        if (i != own)
            require_apart(out.name, whole, data[own], plan.slots_[i].operand.name,
                          plan.slots_[i].storage, data[i]);
}

void Plan::check_memory(const CallMemory &memory) const {
    const void *const *data = memory.data;
    for (size_t i = 0; i < slots_.size(); ++i) {
        const Operand &operand = slots_[i].operand;
        if (operand.empty()) continue;
        non_null(data[i], operand.name);
        require((uintptr_t(data[i]) & (slots_[i].storage.element_bytes - 1)) == 0, kBadParam,
                "{} is at {}, expected an address aligned to its {}-byte elements", operand.name,
                data[i], slots_[i].storage.element_bytes);
        require_outside_workspace(operand.name, data[i], operand.bytes, memory);
    }
    for (size_t i = 0; i < slots_.size(); ++i) {
        if (!slots_[i].written || slots_[i].operand.empty()) continue;
        for (size_t j = 0; j < slots_.size(); ++j) {
            if (j == i || (data[i] == data[j] && slots_[i].may_equal >> j & 1)) continue;
            require_apart(slots_[i].operand.name, slots_[i].storage, data[i],
                          slots_[j].operand.name, slots_[j].storage, data[j]);
        }
    }
}

} // namespace infiniop
