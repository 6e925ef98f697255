#include "ops/kv_cache.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"

namespace infiniop::cpu {
namespace {

int64_t place_of(const Caching &plan, const Caching::Args &args, int64_t index) {
    return load_integer(plan.places, args.places, index * plan.places.strides[0]);
}

// Moves the keys, or the values, of some heads of one token.
class TokenStore {
public:
    TokenStore(Isa isa, const Tensor &cache, const Tensor &tokens)
        : cache_(cache), tokens_(tokens), transfer_(isa, cache.dtype, tokens.dtype) {}

    void operator()(void *cache, int64_t block, int64_t row, const void *tokens, int64_t token,
                    int64_t first_head, int64_t end_head) const {
        if (tokens_.empty()) return;
        std::byte *to = pointers(cache)[0] + block * cache_.step(0) + row * cache_.step(2),
                  *from = pointers(tokens)[0] + token * tokens_.step(0);
        for (int64_t head = first_head; head < end_head; ++head)
            transfer_({to + head * cache_.step(1), cache_.step(3)},
                      {from + head * tokens_.step(1), tokens_.step(2)}, tokens_.shape[2]);
    }

private:
    const Tensor &cache_, &tokens_;
    Transfer transfer_;
};

// The first batch of a tensor, with that shape.
Tensor one_batch(const Tensor &tensor, Dims shape) {
    shape[0] = 1;
    return tensor.resized(shape);
}

} // namespace

// Threads share out the heads and not the tokens, so that tokens with one slot keep their order.
Kernel<PagedCachingPlan> CpuBackend::prepare(const PagedCachingPlan &plan) const {
    const int64_t tokens = plan.k.shape[0], heads = plan.k.shape[1], page = plan.k_cache.shape[2];
    const TokenStore store_k(isa_, plan.k_cache, plan.k), store_v(isa_, plan.v_cache, plan.v);
    const Team team = team_for(heads, 8.0 * (plan.k.count + plan.v.count));
    return {0, [=, &plan](const Caching::Args &args, Launch) {
                for (int64_t token = 0; token < tokens; ++token)
                    plan.check_slot(token, place_of(plan, args, token));
                team.for_ranges(heads, [&](int64_t begin, int64_t end, int) {
                    for (int64_t token = 0; token < tokens; ++token) {
                        const int64_t slot = place_of(plan, args, token);
                        if (uint64_t(slot) >= uint64_t(plan.slot_count())) continue;
                        const int64_t block = slot / page, row = slot % page;
                        store_k(args.k_cache, block, row, args.k, token, begin, end);
                        store_v(args.v_cache, block, row, args.v, token, begin, end);
                    }
                });
            }};
}

Kernel<KvCachingPlan> CpuBackend::prepare(const KvCachingPlan &plan) const {
    const Copy store_k(*this, one_batch(plan.k_cache, plan.k.shape),
                       one_batch(plan.k, plan.k.shape)),
        store_v(*this, one_batch(plan.v_cache, plan.v.shape), one_batch(plan.v, plan.v.shape));
    return {0, [=, &plan](const Caching::Args &args, Launch) {
                for (int64_t batch = 0; batch < plan.places.count; ++batch)
                    plan.check_past(batch, place_of(plan, args, batch));
                for (int64_t batch = 0; batch < plan.places.count; ++batch) {
                    const int64_t past = bounded(place_of(plan, args, batch), plan.most_past() + 1);
                    const auto store = [&](const Copy &copy, const Tensor &cache, void *to,
                                           const Tensor &tokens, const void *from) {
                        if (tokens.empty()) return;
                        copy(pointers(to)[0] + batch * cache.step(0) + past * cache.step(2),
                             pointers(from)[0] + batch * tokens.step(0));
                    };
                    store(store_k, plan.k_cache, args.k_cache, plan.k, args.k);
                    store(store_v, plan.v_cache, args.v_cache, plan.v, args.v);
                }
            }};
}

} // namespace infiniop::cpu
