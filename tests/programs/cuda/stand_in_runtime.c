// A stand-in for libcudart.so.13. See stand_in.h.
#include <cuda_runtime_api.h>

#include "stand_in.h"

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **args, size_t shared, cudaStream_t stream) {
    return (cudaError_t)cuLaunchKernel((CUfunction)kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, args, NULL);
}
