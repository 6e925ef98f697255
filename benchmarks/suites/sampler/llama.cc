// llama.cpp's sampler chain, driven as llama_sampler_sample drives it but without a model.
#include <llama.h>

#include <cmath>
#include <vector>

namespace {

struct Sampler {
    void add(llama_sampler *stage) { llama_sampler_chain_add(chain, stage); }

    // The chain sorts and overwrites its input, so every token needs a fresh array.
    llama_token_data_array apply(const float *row) {
        const size_t width = candidates.size();
        for (size_t id = 0; id < width; ++id)
            candidates[id] = {static_cast<llama_token>(id), row[id], 0};
        // Visiting only the forbidden tokens spares a branch on each bit.
        for (size_t word = 0; word < forbidden.size(); ++word)
            for (uint32_t bits = forbidden[word]; bits; bits &= bits - 1)
                candidates[word * 32 + __builtin_ctz(bits)].logit = -INFINITY;
        llama_token_data_array array{candidates.data(), width, -1, false};
        llama_sampler_apply(chain, &array);
        return array;
    }

    llama_sampler *chain;
    std::vector<llama_token_data> candidates;
    std::vector<uint32_t> forbidden;
};

Sampler &sampler_at(void *opaque) { return *static_cast<Sampler *>(opaque); }

} // namespace

// An empty chain, without timers. The stages act in the order in which they are added.
extern "C" void *create(size_t width) {
    llama_sampler_chain_params parameters = llama_sampler_chain_default_params();
    parameters.no_perf = true;
    return new Sampler{
        llama_sampler_chain_init(parameters), std::vector<llama_token_data>(width), {}};
}

extern "C" void destroy(void *opaque) {
    llama_sampler_free(sampler_at(opaque).chain);
    delete &sampler_at(opaque);
}

extern "C" void set_mask(void *opaque, const uint32_t *mask) {
    Sampler &sampler = sampler_at(opaque);
    sampler.forbidden.assign((sampler.candidates.size() + 31) / 32, 0);
    for (size_t id = 0; id < sampler.candidates.size(); ++id)
        sampler.forbidden[id / 32] |= ~mask[id / 32] & 1u << id % 32;
}

extern "C" void add_bias(void *opaque, const int *tokens, const float *values, int count) {
    Sampler &sampler = sampler_at(opaque);
    std::vector<llama_logit_bias> biases;
    for (int i = 0; i < count; ++i)
        biases.push_back({tokens[i], values[i]});
    sampler.add(llama_sampler_init_logit_bias(sampler.candidates.size(), count, biases.data()));
}

extern "C" void add_penalties(void *opaque, const int *history, int length, float repetition,
                              float frequency, float presence) {
    Sampler &sampler = sampler_at(opaque);
    llama_sampler *stage = llama_sampler_init_penalties(sampler.candidates.size(), length,
                                                        repetition, frequency, presence);
    for (int i = 0; i < length; ++i)
        llama_sampler_accept(stage, history[i]);
    sampler.add(stage);
}

extern "C" void add_top_k(void *opaque, int topk) {
    sampler_at(opaque).add(llama_sampler_init_top_k(topk));
}

// A stage that Python has made.
extern "C" void add_stage(void *opaque, size_t stage) {
    sampler_at(opaque).add(reinterpret_cast<llama_sampler *>(stage));
}

// Only the stages that do something, in llama.cpp's order, and then the draw.
extern "C" void add_draw(void *opaque, int topk, float topp, float minp, float temperature) {
    Sampler &sampler = sampler_at(opaque);
    if (topk == 1) return sampler.add(llama_sampler_init_greedy());
    if (topk > 0) add_top_k(opaque, topk);
    if (topp < 1) sampler.add(llama_sampler_init_top_p(topp, 1));
    if (minp > 0) sampler.add(llama_sampler_init_min_p(minp, 1));
    if (temperature != 1) sampler.add(llama_sampler_init_temp(temperature));
    sampler.add(llama_sampler_init_dist(0));
}

// Returns the last token.
extern "C" int sample_rows(void *opaque, const float *rows, size_t count, size_t passes) {
    Sampler &sampler = sampler_at(opaque);
    llama_token token = -1;
    for (size_t row = 0; row < count; ++row)
        for (size_t pass = 0; pass < passes; ++pass) {
            const auto kept = sampler.apply(rows + row * sampler.candidates.size());
            token = kept.data[kept.selected].id;
        }
    return token;
}

// Sets the probabilities of the tokens that the chain keeps.
extern "C" void write_probs(void *opaque, const float *row, float *probs) {
    const auto kept = sampler_at(opaque).apply(row);
    for (size_t i = 0; i < kept.size; ++i)
        probs[kept.data[i].id] = kept.data[i].p;
}
