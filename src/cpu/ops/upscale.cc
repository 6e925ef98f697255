// Both modes work a row of y at a time, from a table of where its columns lie in x.
#include "ops/upscale.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/upscale_kernels.h"

#include <cstring>

namespace infiniop::cpu {
namespace {

// The resizing of one axis.
struct Scale {
    Scale(const UpscalePlan &plan, int axis)
        : in(plan.x.length(axis)), out(plan.y.length(axis)), mode(plan.mode) {}

    // ggml divides by this F32 factor. Multiplying by its inverse picks other pixels for some
    // sizes.
    int64_t nearest(int64_t index) const {
        return in == out ? index
                         : std::min(int64_t(float(index) / (float(out) / float(in))), in - 1);
    }

    double position(int64_t index) const {
        if (mode == INFINIOP_UPSCALE_BILINEAR)
            return std::clamp((index + 0.5) * in / out - 0.5, 0.0, in - 1.0);
        return out > 1 ? double(index) * (in - 1) / (out - 1) : 0;
    }

    int64_t in, out;
    infiniopUpscaleMode_t mode;
};

// What one thread needs to make rows of y, which is dense, from x, which is too.
class NearestRows {
public:
    NearestRows(Isa isa, const UpscalePlan &plan)
        : kernels_(upscale_kernels(isa)), move_(isa, plan.y.dtype, plan.y.dtype), across_(plan, -1),
          bytes_(plan.y.element_bytes), non_temporal_(outgrows_cache(plan.y)) {
        doubles_ = across_.out == 2 * across_.in;
        if (across_.in != across_.out && !doubles_)
            for (int64_t column = 0; column < across_.out; ++column)
                indices_.push_back(int32_t(across_.nearest(column)));
    }
    size_t table_bytes() const { return indices_.size() * sizeof(int32_t); }
    size_t scratch_bytes() const { return across_.in == across_.out ? 0 : across_.out * bytes_; }

    void write(std::byte *out, const std::byte *plane, const Scale &down, int64_t begin,
               int64_t end, std::byte *scratch) const {
        int64_t held = -1;
        for (int64_t row = begin; row < end; ++row, out += across_.out * bytes_) {
            const int64_t source = down.nearest(row);
            std::byte *line = pointers(plane + source * across_.in * bytes_)[0];
            if (across_.in != across_.out) {
                if (source != held && doubles_) kernels_.twice(bytes_, scratch, line, across_.in);
                if (source != held && !doubles_)
                    kernels_.pick(bytes_, scratch, line, indices_.data(), across_.out);
                held = source;
                line = scratch;
            }
            move_({out, bytes_}, {line, bytes_}, across_.out, non_temporal_);
        }
    }

private:
    const UpscaleKernels &kernels_;
    Transfer move_;
    Scale across_;
    std::vector<int32_t> indices_;
    int bytes_;
    bool non_temporal_, doubles_;
};

// Makes bilinear rows of y. It keeps the last two rows of x that it stretched, and blends those.
class BilinearRows {
public:
    BilinearRows(Isa isa, const UpscalePlan &plan)
        : kernels_(upscale_kernels(isa)), dtype_(plan.y.dtype), real_(computed_in(dtype_)),
          widen_(isa, real_, dtype_), across_(plan, -1), bytes_(plan.y.element_bytes),
          real_bytes_(traits(real_).bytes), non_temporal_(outgrows_cache(plan.y)) {
        if (across_.in == across_.out) return;
        fractions_.resize(across_.out);
        for (int64_t column = 0; column < across_.out; ++column) {
            const double position = across_.position(column);
            indices_.push_back(int32_t(position));
            fractions_[column] = position - indices_.back();
        }
        if (real_ == INFINI_DTYPE_F32)
            narrow_fractions_.assign(fractions_.begin(), fractions_.end());
    }
    size_t table_bytes() const {
        return indices_.size() * sizeof(int32_t) + fractions_.size() * sizeof(double) +
               narrow_fractions_.size() * sizeof(float);
    }
    size_t scratch_bytes() const { return 2 * line_bytes() + (across_.in + 1) * real_bytes_; }

    void write(std::byte *out, const std::byte *plane, const Scale &down, int64_t begin,
               int64_t end, std::byte *scratch) const {
        int64_t held[2] = {-1, -1};
        const auto stretched = [&](int64_t source) {
            std::byte *line = scratch + source % 2 * line_bytes();
            if (std::exchange(held[source % 2], source) != source)
                stretch(line, plane + source * across_.in * bytes_, scratch + 2 * line_bytes());
            return line;
        };
        for (int64_t row = begin; row < end; ++row, out += across_.out * bytes_) {
            const double position = down.in == down.out ? row : down.position(row);
            const auto upper = int64_t(position);
            kernels_.blend(dtype_, out, stretched(upper), stretched(upper + (position > upper)),
                           position - upper, across_.out, non_temporal_);
        }
    }

private:
    size_t line_bytes() const { return aligned(across_.out * real_bytes_); }

    void stretch(std::byte *line, const std::byte *source, std::byte *wide) const {
        const bool resized = across_.in != across_.out;
        widen_({resized ? wide : line, real_bytes_}, {pointers(source)[0], bytes_}, across_.in);
        if (!resized) return;
        std::memset(wide + across_.in * real_bytes_, 0, real_bytes_);
        const void *fractions = fractions_.data();
        if (real_ == INFINI_DTYPE_F32) fractions = narrow_fractions_.data();
        kernels_.stretch(real_, line, wide, {indices_.data(), fractions}, across_.out);
    }

    const UpscaleKernels &kernels_;
    infiniDtype_t dtype_, real_;
    Transfer widen_;
    Scale across_;
    std::vector<int32_t> indices_;
    std::vector<double> fractions_;
    std::vector<float> narrow_fractions_;
    int bytes_, real_bytes_;
    bool non_temporal_;
};

// The offset, in elements of a dense x, of the plane that a plane of y comes from.
int64_t source_plane(const UpscalePlan &plan, int64_t plane) {
    int64_t offset = 0, stride = plan.x.length(-1) * plan.x.length(-2);
    for (int axis = -3; plane > 0; --axis) {
        const Scale scale(plan, axis);
        offset += scale.nearest(plane % scale.out) * stride;
        plane /= scale.out;
        stride *= scale.in;
    }
    return offset;
}

template <class Rows>
Kernel<UpscalePlan> prepare_rows(const CpuBackend &backend, const UpscalePlan &plan) {
    WorkspaceLayout workspace;
    const StagedOutput y(backend, workspace, plan.y, Staged::kDense);
    const StagedInput x(backend, workspace, plan.x, Staged::kDense);
    const Rows rows(backend.isa(), plan);
    const Scale down(plan, -2);
    const int64_t width = plan.y.length(-1), count = width ? plan.y.count / width : 0;
    const Team team = backend.team_for(count, 3.0 * plan.y.count * plan.y.element_bytes);
    const size_t scratch_bytes = aligned(rows.scratch_bytes());
    const size_t scratch_at = workspace.reserve(team.size(), scratch_bytes);

    const auto run = [=, &plan](const OneInput &args, Launch launch) {
        const Pointers base = pointers(y.target(args.out, launch), x.read(args.in, launch));
        const int64_t bytes = plan.y.element_bytes;
        team.for_ranges(count, [&](int64_t begin, int64_t end, int member) {
            for (int64_t length; begin < end; begin += length) {
                const int64_t row = begin % down.out;
                length = std::min(end - begin, down.out - row);
                rows.write(base[0] + begin * width * bytes,
                           base[1] + source_plane(plan, begin / down.out) * bytes, down, row,
                           row + length, launch.workspace + scratch_at + member * scratch_bytes);
            }
        });
        y.flush(args.out, launch);
    };
    return {workspace.size(), run, rows.table_bytes()};
}

} // namespace

Kernel<UpscalePlan> CpuBackend::prepare(const UpscalePlan &plan) const {
    return plan.mode == INFINIOP_UPSCALE_NEAREST ? prepare_rows<NearestRows>(*this, plan)
                                                 : prepare_rows<BilinearRows>(*this, plan);
}

} // namespace infiniop::cpu
