// Passes PoCL off as a graphics card, and makes a call slow on request: with `stall_ms` set, the
// next build, allocation, launch or finish takes that long.
#pragma once

#include "driver.h"

static int stall_ms;

static void stall(void) {
    if (stall_ms) usleep(stall_ms * 1000);
    stall_ms = 0;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                          size_t *size_ret) {
    cl_int status = real.clGetDeviceInfo(device, name, size, value, size_ret);
    if (status || !value) return status;
    if (name == CL_DEVICE_TYPE) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (name == CL_DEVICE_HOST_UNIFIED_MEMORY) *(cl_bool *)value = CL_FALSE;
    return status;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *status) {
    stall();
    return real.clCreateBuffer(context, flags, size, host, status);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *data) {
    stall();
    return real.clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                      const size_t *offset, const size_t *global, const size_t *local,
                      cl_uint count, const cl_event *after, cl_event *event) {
    stall();
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                       after, event);
}

static cl_int finish(cl_command_queue queue) {
    cl_int status = real.clFinish(queue);
    stall();
    return status;
}

static void be_a_card(void) {
    cl_icd_dispatch *table = driver();
    table->clGetDeviceInfo = device_info;
    table->clCreateBuffer = create_buffer;
    table->clBuildProgram = build;
    table->clEnqueueNDRangeKernel = enqueue;
    table->clFinish = finish;
}
