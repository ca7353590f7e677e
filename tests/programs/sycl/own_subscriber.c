// A user's own XPTI subscriber, which prints the name and result of each UR call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct report {
    uint32_t number;
    const char *name;
    void *arguments;
    const int *result;
};

static void on_end(uint16_t type, void *parent, void *event, uint64_t instance, struct report *call) {
    printf("call=%s %s\n", call->name, *call->result == 0 ? "succeeded" : "failed");
}

void xptiTraceInit(unsigned major, unsigned minor, const char *version, const char *stream) {
    if (strcmp(stream, getenv("OWN_STREAM")) != 0) return;
    void *xpti = dlopen(getenv("XPTI_FRAMEWORK_DISPATCHER"), RTLD_LAZY);
    uint8_t (*register_stream)(const char *) = dlsym(xpti, "xptiRegisterStream");
    int (*register_callback)(uint8_t, uint16_t, void *) = dlsym(xpti, "xptiRegisterCallback");
    register_callback(register_stream(stream), 29, on_end);
}

void xptiTraceFinish(const char *stream) {}
