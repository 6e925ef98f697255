// What one task works with: its vectors in NRAM, and the exchange with the rest of its cluster.
#pragma once

#include "bang/kernels/random_sample.h"
#include "bang/kernels/scalars.h"

namespace infiniop::bang {

// Elements of one vector instruction: 32 KiB of floats.
constexpr int kTile = 8192;
// Every vector operand starts on a multiple of 64 bytes.
constexpr int kAlignedFloats = 16;
// __bang_argmax writes 12 bytes, and the simulator wants room for 128.
constexpr int kResultFloats = 32;
// Room for a report from each task.
constexpr int kReportsBytes = kTasksPerRow * 32;

struct Task {
    float *mask, *packed; // a tile each; any function may overwrite them
    float *result;        // kResultFloats, likewise
    float *narrowed;      // a tile, for the logits still in question during a search
    const float *ramp;    // 0, 1, 2, ...
    char *reports;        // kReportsBytes
    char *boards;         // twice that, in SRAM
    int turn;             // which of the two boards is next
};

// Returns every task's report, in the order of the tasks. All must call it.
template <class Report>
__mlu_func__ const Report *exchange(Task &task, const Report &own) {
    static_assert(kTasksPerRow * sizeof(Report) <= kReportsBytes);
    // With two boards one barrier is enough: a board is rewritten only after the next exchange's
    // barrier, by when everyone has read it.
    char *board = task.boards + task.turn * kReportsBytes;
    task.turn ^= 1;
    Report *reports = reinterpret_cast<Report *>(task.reports);
    reports[0] = own;
    __memcpy(board + taskIdX * sizeof(Report), reports, sizeof(Report), NRAM2SRAM);
    __sync_all_ipu();
    __memcpy(reports, board, kTasksPerRow * sizeof(Report), SRAM2NRAM);
    return reports;
}

// Fills at least `size` elements, and at most a tile.
__mlu_func__ void write_ramp(float *ramp, int size) {
    for (int i = 0; i < kAlignedFloats; ++i)
        ramp[i] = float(i);
    for (int done = kAlignedFloats; done < lesser(size, kTile); done *= 2)
        __bang_add_scalar(ramp + done, ramp, float(done), done);
}

} // namespace infiniop::bang
