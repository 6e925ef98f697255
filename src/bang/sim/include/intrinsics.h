// The BANG C intrinsics that the simulator implements. Sizes count elements, except in __memcpy.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)
namespace infiniop::sim {

struct Place {
    int x, y, z;
};
Place task_place();
Place grid_size();

inline namespace intrinsics {

// Storage only.
enum class half : uint16_t {};
enum class bfloat16_t : uint16_t {};

enum mluMemcpyDirection_t {
    GDRAM2NRAM,
    NRAM2GDRAM,
    GDRAM2SRAM,
    SRAM2GDRAM,
    NRAM2SRAM,
    SRAM2NRAM,
    NRAM2NRAM,
};

bool __is_mpu();
void __sync_all();
void __sync_all_ipu();
void __memcpy(void *dst, const void *src, int bytes, mluMemcpyDirection_t direction);

void __bang_half2float(float *dst, const half *src, uint32_t size);
void __bang_bfloat162float(float *dst, const bfloat16_t *src, uint32_t size);

void __bang_add(float *dst, const float *a, const float *b, uint32_t size);
void __bang_and(float *dst, const float *a, const float *b, uint32_t size);
void __bang_or(float *dst, const float *a, const float *b, uint32_t size);
void __bang_add_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_sub_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_mul_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_eq_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_le_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_gt_scalar(float *dst, const float *src, float value, uint32_t size);
void __bang_gt_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size);
void __bang_band_scalar(int32_t *dst, const int32_t *src, int32_t value, uint32_t size);
void __bang_pow2(float *dst, const float *src, uint32_t size);

float __bang_sum(const float *src, uint32_t size);
void __bang_argmax(float *dst, const float *src, uint32_t size);
void __bang_argmin(float *dst, const float *src, uint32_t size);
uint32_t __bang_count(const float *mask, uint32_t size);
uint32_t __bang_findfirst1(const float *mask, uint32_t size);
uint32_t __bang_filter(float *dst, const float *src, const float *mask, uint32_t size);

} // namespace intrinsics
} // namespace infiniop::sim
#pragma GCC visibility pop
