/* Runs your own code before and after a GPU runtime's calls:
 *
 *     cc -shared -fPIC -o libmine.so mine.c
 *     acceltrace record --subscriber libmine.so -- PROGRAM
 *
 * There is nothing to link. docs/subscribers.md is the manual.
 * Licensed under MIT or Apache-2.0, at your choice. */
#ifndef ACCELTRACE_SUBSCRIBER_H
#define ACCELTRACE_SUBSCRIBER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
#define ACCELTRACE_EXPORT extern "C" __attribute__((visibility("default")))
extern "C" {
#else
#define ACCELTRACE_EXPORT __attribute__((visibility("default")))
#endif

#define ACCELTRACE_INTERFACE_VERSION 1

/* Names that stand beside the parameters' own, in an epilogue. */
#define ACCELTRACE_RESULT "(result)"     /* the call's status, wherever the API puts it */
#define ACCELTRACE_RETURNED "(returned)" /* what it returns besides, such as a new handle */

typedef struct acceltrace_host acceltrace_host;
typedef struct acceltrace_switch acceltrace_switch;

/* A function, or a kind of event, which has an empty role. It lasts as long as the process. */
typedef struct acceltrace_function {
    const acceltrace_host *host;
    const char *name, *api, *role;
} acceltrace_function;

/* A call or an event. It and all that is read from it last until the callback returns. */
typedef struct acceltrace_call {
    const acceltrace_function *function;
} acceltrace_call;

/* A subscription's own data for one call: zeros at the prologue, and kept for the epilogue. */
typedef union acceltrace_data {
    uint64_t words[4];
    void *pointer;
} acceltrace_data;

typedef void (*acceltrace_callback)(acceltrace_call *call, acceltrace_data *data, void *context);

/* Lists are separated by commas or spaces, and may be null. */
typedef struct acceltrace_subscription {
    const char *functions; /* names, in which * and ? are wildcards */
    const char *roles;     /* also every function with one of these roles, such as "launch" */
    const char *apis;      /* only functions of these APIs, such as "opencl" */
    const char *events;    /* kinds of SYCL events, which take a prologue and no epilogue */
    uint32_t changes;      /* not zero if the callbacks set arguments or results */
    uint32_t starts_off;
    acceltrace_callback prologue, epilogue; /* either may be null */
    void *context;
} acceltrace_subscription;

enum {
    ACCELTRACE_UNSIGNED = 1,
    ACCELTRACE_SIGNED = 2,
    ACCELTRACE_REAL = 3,
    ACCELTRACE_ADDRESS = 4, /* a handle, or a pointer itself */
    ACCELTRACE_TEXT = 5,    /* a string, or a constant's name; `data` ends with a NUL */
    ACCELTRACE_BYTES = 6    /* all that a pointer points to */
};

typedef struct acceltrace_value {
    uint32_t type;
    union {
        uint64_t u;
        int64_t i;
        double real;
        void *address;
    } as;
    const void *data;
    size_t length;
} acceltrace_value;

/* `get` and `set` return null, or else the reason why they could not. */
struct acceltrace_host {
    /* Only while registering. A refusal gives null, and the program is then not started. */
    acceltrace_switch *(*subscribe)(const acceltrace_subscription *subscription);
    /* From any thread at any time. A call whose prologue has run still gets its epilogue. */
    void (*turn)(acceltrace_switch *which, uint32_t on);
    /* `name` is a parameter's, or a path from it: "local_work_size[0]", "blockDim.x".
     * The caller sets `value->type`. */
    const char *(*get)(acceltrace_call *call, const char *name, size_t length,
                       acceltrace_value *value);
    /* Arguments in a prologue, results in an epilogue. The program's own memory is not written. */
    const char *(*set)(acceltrace_call *call, const char *name, size_t length,
                       const acceltrace_value *value);
    void (*mark)(const char *text, size_t length);
    /* Only while registering: keeps the program from starting, with this message. */
    void (*refuse)(const char *text, size_t length);
};

/* Starts the function that makes the subscriptions: ACCELTRACE_SUBSCRIBER(host) { ... } */
#define ACCELTRACE_SUBSCRIBER(host)                                 \
    ACCELTRACE_EXPORT uint32_t acceltrace_interface_version(void) { \
        return ACCELTRACE_INTERFACE_VERSION;                        \
    }                                                               \
    ACCELTRACE_EXPORT void acceltrace_register(const acceltrace_host *host)

static inline const char *acceltrace_get(acceltrace_call *call, const char *name, uint32_t type,
                                         acceltrace_value *value) {
    memset(value, 0, sizeof *value);
    value->type = type;
    return call->function->host->get(call, name, strlen(name), value);
}

static inline const char *acceltrace_set(acceltrace_call *call, const char *name, uint32_t type,
                                         uint64_t number, const void *data, size_t length) {
    acceltrace_value value = {type, {number}, data, length};
    return call->function->host->set(call, name, strlen(name), &value);
}

/* acceltrace_get_unsigned(call, name, &number), and so on. A failure leaves a zero. */
#define ACCELTRACE_GETTER(suffix, c_type, type, member)                                        \
    static inline const char *acceltrace_get_##suffix(acceltrace_call *call, const char *name, \
                                                      c_type *out) {                           \
        acceltrace_value value;                                                                \
        const char *failure = acceltrace_get(call, name, type, &value);                        \
        *out = (c_type)value.member;                                                           \
        return failure;                                                                        \
    }
ACCELTRACE_GETTER(unsigned, uint64_t, ACCELTRACE_UNSIGNED, as.u)
ACCELTRACE_GETTER(signed, int64_t, ACCELTRACE_SIGNED, as.i)
ACCELTRACE_GETTER(real, double, ACCELTRACE_REAL, as.real)
ACCELTRACE_GETTER(address, void *, ACCELTRACE_ADDRESS, as.address)
ACCELTRACE_GETTER(text, const char *, ACCELTRACE_TEXT, data)
#undef ACCELTRACE_GETTER

static inline const char *acceltrace_set_unsigned(acceltrace_call *call, const char *name,
                                                  uint64_t number) {
    return acceltrace_set(call, name, ACCELTRACE_UNSIGNED, number, NULL, 0);
}

static inline const char *acceltrace_set_signed(acceltrace_call *call, const char *name,
                                                int64_t number) {
    return acceltrace_set(call, name, ACCELTRACE_SIGNED, (uint64_t)number, NULL, 0);
}

static inline const char *acceltrace_set_text(acceltrace_call *call, const char *name,
                                              const char *text) {
    return acceltrace_set(call, name, ACCELTRACE_TEXT, 0, text, strlen(text));
}

/* Writes a mark to the trace, at this moment of this thread. */
static inline void acceltrace_mark_call(const acceltrace_call *call, const char *text) {
    call->function->host->mark(text, strlen(text));
}

#ifdef __cplusplus
}
#endif
#endif
