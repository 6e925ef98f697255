#include "cpu/layout/map.h"

namespace infiniop::cpu {

Map::Map(const CpuBackend &backend, Function function, std::initializer_list<Tensor> tensors)
    : function_(function),
      traversal_(backend, Loop(tensors.begin()->shape, tensors),
                 double(function.cost) * tensors.size() * traits(function.dtype).bytes),
      non_temporal_(outgrows_cache(*tensors.begin())) {
    for (const Tensor &tensor : tensors) {
        const int operand = int(transfers_.size());
        if (operand == 0)
            transfers_.emplace_back(backend.isa(), tensor.dtype, function.dtype);
        else
            transfers_.emplace_back(backend.isa(), function.dtype, tensor.dtype);
        direct_ &= transfers_.back().is_needless(traversal_.step(operand));
    }
}

void Map::operator()(void *out, const void *a, const void *b) const {
    traversal_.for_each_run(pointers(out, a, b), [&](const Pointers &at, int64_t count) {
        if (!direct_) return run_staged(at, count);
        // In place, the output's lines are in the cache already.
        function_.kernel(at[0], at[1], at[2], count, function_.coefficients,
                         non_temporal_ && out != a && out != b);
    });
}

void Map::run_staged(const Pointers &at, int64_t count) const {
    Block blocks[Loop::kMaxOperands];
    const void *inputs[Loop::kMaxOperands] = {};
    const int64_t out_step = traversal_.step(0);
    const bool direct_out = transfers_[0].is_needless(out_step);
    const bool non_temporal = non_temporal_ && at[0] != at[1] && at[0] != at[2];
    for (int64_t done = 0; done < count; done += Block::kLength) {
        const int64_t length = std::min(Block::kLength, count - done);
        for (size_t i = 1; i < transfers_.size(); ++i) {
            const int64_t step = traversal_.step(i);
            if (step != 0 || done == 0)
                inputs[i] = transfers_[i].dense({at[i] + done * step, step}, length, blocks[i]);
        }
        std::byte *out = at[0] + done * out_step;
        function_.kernel(direct_out ? out : blocks[0].bytes, inputs[1], inputs[2], length,
                         function_.coefficients, non_temporal && direct_out);
        if (!direct_out)
            transfers_[0]({out, out_step}, {blocks[0].bytes, traits(function_.dtype).bytes}, length,
                          non_temporal);
    }
}

} // namespace infiniop::cpu
