// The fuzzer's target without libFuzzer, on seeded inputs. Which calls they make depends on the
// compiler's order of evaluation, so what the fuzzer has found is spelt out in fuzz_findings.cc.
#include "../fuzz/target.h"

int main() {
    constexpr int kInputs = SANITIZED ? 1000 : 3000;
    std::vector<int> runs(fuzz::operators.size());
    int all = 0, inputs = 0;
    fuzz::Random random{0};
    // An operator gets only a few of the inputs, so by chance it may take more until it has run.
    const auto misses_one = [&] { return std::count(runs.begin(), runs.end(), 0) > 0; };
    for (; inputs < kInputs || (inputs < 4 * kInputs && misses_one()); ++inputs) {
        uint8_t input[1024];
        for (uint8_t &byte : input)
            byte = uint8_t(random());
        if (const fuzz::Operator *op = fuzz::try_input(input, sizeof input)) {
            ++runs[op - fuzz::operators.data()];
            ++all;
        }
    }
    // A recipe whose calls are all refused would test no kernel.
    for (const fuzz::Operator &op : fuzz::operators)
        fuzz::expect(runs[&op - fuzz::operators.data()] > 0, op.name,
                     "its recipe to give calls that run");
    printf("%d of %d inputs reached a kernel\n", all, inputs);
    CHECK(all > inputs / 2);
}
