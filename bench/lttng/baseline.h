// What the baselines share. Each is a preloaded library that puts an LTTng-UST tracepoint before
// and after the functions that the benchmarks call most, and does nothing else.
#pragma once

#include <dlfcn.h>
#include <stdint.h>

// The definition of `name` that the wrapper hides. Racing threads store the same value.
#define NEXT(name)                                                  \
    ({                                                              \
        static __typeof__(name) *next;                              \
        if (!next) next = (__typeof__(next))dlsym(RTLD_NEXT, #name); \
        next;                                                       \
    })

// Short names for the kinds of field.
#define NUMBER(type, name) lttng_ust_field_integer(type, name, name)
#define ADDRESS(name) lttng_ust_field_integer_hex(uintptr_t, name, (uintptr_t)name)
#define ARRAY(type, name, length) \
    lttng_ust_field_sequence(type, name, (const type *)name, uint32_t, name ? length : 0)
