// Kernels that need no SYCL compiler: the OpenCL back end builds them.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

// `add_one`, `negate` and `tell_group_size` each take one pointer to ints.
inline sycl::kernel kernel_named(const sycl::queue &queue, const char *name) {
    const char *source = "kernel void add_one(global int *x) { x[get_global_id(0)] += 1; }"
                         "kernel void negate(global int *x) { x[get_global_id(0)] *= -1; }"
                         "kernel void tell_group_size(global int *x) { x[0] = get_local_size(0); }";
    cl_context context = sycl::get_native<sycl::backend::opencl>(queue.get_context());
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
    cl_kernel native = clCreateKernel(program, name, nullptr);
    sycl::kernel kernel = sycl::make_kernel<sycl::backend::opencl>(native, queue.get_context());
    clReleaseKernel(native);
    clReleaseProgram(program);
    clReleaseContext(context);
    return kernel;
}
