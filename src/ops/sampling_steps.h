// The steps between a row's edited logits and its draw. Plain data: kernels include this.
#pragma once

namespace infiniop {

// kNone fills the places that an order leaves out.
enum class Step { kNone, kTemperature, kTopK, kTopP, kMinP };

// Each step acts on what those before it kept, renormalized.
struct StepOrder {
    Step steps[4];
};

// Top-p comes first here, so its nucleus is of the whole row. This is RandomSample's order.
constexpr StepOrder kJointOrder = {{Step::kTemperature, Step::kTopP, Step::kTopK, Step::kMinP}};

// By infiniopSampleOrder_t.
constexpr StepOrder kStepOrders[] = {
    {{Step::kTemperature, Step::kTopK, Step::kTopP, Step::kMinP}}, // transformers
    {{Step::kTemperature, Step::kMinP, Step::kTopK, Step::kTopP}}, // vLLM
    {{Step::kTopK, Step::kTopP, Step::kMinP, Step::kTemperature}}, // llama.cpp
    kJointOrder,
};

} // namespace infiniop
