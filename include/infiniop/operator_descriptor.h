/* Calls that take the descriptor of any operator. */
#ifndef INFINIOP_OPERATOR_DESCRIPTOR_H
#define INFINIOP_OPERATOR_DESCRIPTOR_H

#include "handle.h"
#include "tensor_descriptor.h"

INFINI_API_BEGIN

typedef struct InfiniopDescriptor *infiniopOperatorDescriptor_t;

infiniStatus_t infiniopGetDescriptorDeviceType(const struct InfiniopDescriptor *desc,
                                               infiniDevice_t *device);
infiniStatus_t infiniopGetDescriptorDeviceId(const struct InfiniopDescriptor *desc, int *device_id);

/* The bytes of host memory that a descriptor holds in tables, for a cache of descriptors to bound
 * its size by. It is 0 for most operators. All else in a descriptor takes a few kilobytes. */
infiniStatus_t infiniopGetDescriptorTableSize(const struct InfiniopDescriptor *desc, size_t *size);

/* An operator that InfiniCore has also keeps InfiniCore's own names for these two. */
infiniStatus_t infiniopGetWorkspaceSize(infiniopOperatorDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyDescriptor(infiniopOperatorDescriptor_t desc);

INFINI_API_END

#endif
