// The OpenCL baseline: the functions in the workload's loops and in `clpeak --kernel-latency`'s.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include "baseline.h"

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "opencl_tracepoints.h"

// Tells apart the functions that share a tracepoint.
enum { DEVICE_INFO, PROFILING_INFO, FINISH, RELEASE_EVENT };

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *size_ret) {
    lttng_ust_tracepoint(baseline, query_entry, DEVICE_INFO, device, name, size, value, size_ret);
    cl_int status = NEXT(clGetDeviceInfo)(device, name, size, value, size_ret);
    lttng_ust_tracepoint(baseline, query_exit, status, value, status ? 0 : size);
    return status;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void *value,
                               size_t *size_ret) {
    lttng_ust_tracepoint(baseline, query_entry, PROFILING_INFO, event, name, size, value, size_ret);
    cl_int status = NEXT(clGetEventProfilingInfo)(event, name, size, value, size_ret);
    lttng_ust_tracepoint(baseline, query_exit, status, value, status ? 0 : size);
    return status;
}

cl_int clFinish(cl_command_queue queue) {
    lttng_ust_tracepoint(baseline, handle_entry, FINISH, queue);
    cl_int status = NEXT(clFinish)(queue);
    lttng_ust_tracepoint(baseline, status_exit, status);
    return status;
}

cl_int clReleaseEvent(cl_event event) {
    lttng_ust_tracepoint(baseline, handle_entry, RELEASE_EVENT, event);
    cl_int status = NEXT(clReleaseEvent)(event);
    lttng_ust_tracepoint(baseline, status_exit, status);
    return status;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    lttng_ust_tracepoint(baseline, set_arg_entry, kernel, index, size, value);
    cl_int status = NEXT(clSetKernelArg)(kernel, index, size, value);
    lttng_ust_tracepoint(baseline, status_exit, status);
    return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *wait_list, cl_event *event) {
    lttng_ust_tracepoint(baseline, launch_entry, queue, kernel, dimensions, offset, global, local,
                         waits, wait_list);
    cl_int status = NEXT(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                                 waits, wait_list, event);
    lttng_ust_tracepoint(baseline, launch_exit, status, event && !status ? *event : NULL);
    return status;
}
