// llama.cpp's sampler chain, driven as llama_sampler_sample drives it but without a model.
#include <llama.h>

#include <vector>

namespace {

struct Sampler {
    llama_sampler *chain;
    std::vector<llama_token_data> candidates;
};

} // namespace

// The chain gets only the stages that do something, in llama.cpp's order, and no timers.
extern "C" void *create(size_t width, int topk, float topp, float temperature) {
    llama_sampler_chain_params parameters = llama_sampler_chain_default_params();
    parameters.no_perf = true;
    llama_sampler *chain = llama_sampler_chain_init(parameters);
    if (topk == 1) {
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
    } else {
        if (topk > 0) llama_sampler_chain_add(chain, llama_sampler_init_top_k(topk));
        if (topp < 1) llama_sampler_chain_add(chain, llama_sampler_init_top_p(topp, 1));
        if (temperature != 1) llama_sampler_chain_add(chain, llama_sampler_init_temp(temperature));
        llama_sampler_chain_add(chain, llama_sampler_init_dist(0));
    }
    return new Sampler{chain, std::vector<llama_token_data>(width)};
}

extern "C" void destroy(void *opaque) {
    auto *sampler = static_cast<Sampler *>(opaque);
    llama_sampler_free(sampler->chain);
    delete sampler;
}

// Returns the last token.
extern "C" int sample_rows(void *opaque, const float *rows, size_t count, size_t passes) {
    auto &[chain, candidates] = *static_cast<Sampler *>(opaque);
    const size_t width = candidates.size();
    llama_token token = -1;
    for (size_t row = 0; row < count; ++row)
        for (size_t pass = 0; pass < passes; ++pass) {
            // The chain sorts and overwrites its input, so every token needs a fresh array.
            for (size_t id = 0; id < width; ++id)
                candidates[id] = {static_cast<llama_token>(id), rows[row * width + id], 0};
            llama_token_data_array array{candidates.data(), width, -1, false};
            llama_sampler_apply(chain, &array);
            token = array.data[array.selected].id;
        }
    return token;
}
