// What the fuzzer does with one input. target.cc gives it to libFuzzer, and
// test/native/fuzz_replay.cc to any compiler.
#pragma once

#include "requests.h"
#include "runtime.h"
#include "serving.h"
#include "trial.h"

namespace fuzz {

// Returns the operator, if one ran.
inline const Operator *try_input(const uint8_t *data, size_t size) {
    Choices in(data, size);
    if (in.one_in(64)) {
        RuntimeTrial(in).perform();
        return nullptr;
    }
    if (in.one_in(32)) {
        RequestTrial(in).perform();
        return nullptr;
    }
    const Operator &op = operators[in.below(operators.size())];
    return Trial(op, in).perform() ? &op : nullptr;
}

} // namespace fuzz
