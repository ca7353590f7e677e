// One HIP call in a tight loop. Usage: hip REPORT COUNT query|launch bare|callback
// With `callback`, roctracer has an empty callback for every call.
#include <hip/hip_runtime_api.h>
#include <roctracer/roctracer.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static void nothing(uint32_t domain, uint32_t id, const void *data, void *word) {}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments) {
    long calls = atol(arguments[2]);
    int is_launch = !strcmp(arguments[3], "launch"), version;
    hipInit(0);
    if (!strcmp(arguments[4], "callback")) {
        void *roctracer = dlopen("libroctracer64.so.4", RTLD_NOW);
        __typeof__(&roctracer_enable_domain_callback) enable = dlsym(roctracer, "roctracer_enable_domain_callback");
        if (!roctracer || enable(ACTIVITY_DOMAIN_HIP_API, nothing, NULL)) return 1;
    }
    double start = now();
    for (long call = 0; call < calls; call++) {
        if (is_launch) hipLaunchKernel(main, (dim3){1, 1, 1}, (dim3){64, 1, 1}, NULL, 0, NULL);
        else hipRuntimeGetVersion(&version);
    }
    return fprintf(fopen(arguments[1], "w"), "%f", (now() - start) / calls) < 0;
}
