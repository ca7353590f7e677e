// LTTng includes this file several times, with different meanings for its macros.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER baseline
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "opencl_tracepoints.h"

#if !defined(OPENCL_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define OPENCL_TRACEPOINTS_H

#include <lttng/tracepoint.h>

// The entry and exit of a clGet*Info.
LTTNG_UST_TRACEPOINT_EVENT(baseline, query_entry,
    LTTNG_UST_TP_ARGS(uint8_t, function, void *, object, cl_uint, name, size_t, size,
                      void *, value, size_t *, size_ret),
    LTTNG_UST_TP_FIELDS(NUMBER(uint8_t, function) ADDRESS(object) NUMBER(cl_uint, name)
                        NUMBER(size_t, size) ADDRESS(value) ADDRESS(size_ret)))
LTTNG_UST_TRACEPOINT_EVENT(baseline, query_exit,
    LTTNG_UST_TP_ARGS(cl_int, status, void *, value, size_t, size),
    LTTNG_UST_TP_FIELDS(NUMBER(cl_int, status) ARRAY(uint8_t, value, size)))

// The entry of a function that takes only a handle.
LTTNG_UST_TRACEPOINT_EVENT(baseline, handle_entry,
    LTTNG_UST_TP_ARGS(uint8_t, function, void *, object),
    LTTNG_UST_TP_FIELDS(NUMBER(uint8_t, function) ADDRESS(object)))

LTTNG_UST_TRACEPOINT_EVENT(baseline, set_arg_entry,
    LTTNG_UST_TP_ARGS(cl_kernel, kernel, cl_uint, index, size_t, size, const void *, value),
    LTTNG_UST_TP_FIELDS(ADDRESS(kernel) NUMBER(cl_uint, index) NUMBER(size_t, size)
                        ARRAY(uint8_t, value, size)))

// The exit of a function that has no outputs.
LTTNG_UST_TRACEPOINT_EVENT(baseline, status_exit,
    LTTNG_UST_TP_ARGS(cl_int, status),
    LTTNG_UST_TP_FIELDS(NUMBER(cl_int, status)))

LTTNG_UST_TRACEPOINT_EVENT(baseline, launch_entry,
    LTTNG_UST_TP_ARGS(cl_command_queue, queue, cl_kernel, kernel, cl_uint, dimensions,
                      const size_t *, offset, const size_t *, global, const size_t *, local,
                      cl_uint, waits, const cl_event *, wait_list),
    LTTNG_UST_TP_FIELDS(ADDRESS(queue) ADDRESS(kernel) NUMBER(cl_uint, dimensions)
                        ARRAY(size_t, offset, dimensions) ARRAY(size_t, global, dimensions)
                        ARRAY(size_t, local, dimensions) ARRAY(uintptr_t, wait_list, waits)))
LTTNG_UST_TRACEPOINT_EVENT(baseline, launch_exit,
    LTTNG_UST_TP_ARGS(cl_int, status, cl_event, event),
    LTTNG_UST_TP_FIELDS(NUMBER(cl_int, status) ADDRESS(event)))

#endif

#include <lttng/tracepoint-event.h>
