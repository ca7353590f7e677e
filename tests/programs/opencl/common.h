// What the test programs share. Each makes its OpenCL calls through the macros below, which keep
// the program's own list of calls: the tests hold a trace against that list.
#pragma once

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static int tally_file = -1;

__attribute__((constructor)) static void start_program(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *path = getenv("TALLY");
    if (path) tally_file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

// One append for each call, so that the list is right across threads, forks and sudden death.
static inline void tally(const char *function) {
    if (tally_file < 0) return;
    char line[128];
    int length = snprintf(line, sizeof line, "%d %d %s\n", getpid(), gettid(), function);
    if (write(tally_file, line, length) != length) abort();
}

static inline void require(cl_int status, const char *what) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(99);
}

// With VIA_DLOPEN, functions come from `loader`. Otherwise from the linker, unless a local
// variable of the same name hides them, as EXTENSION's does.
#ifdef VIA_DLOPEN
static void *loader;
#define ENTRY(function) ((__typeof__(function) *)dlsym(loader, #function))
#else
#define ENTRY(function) function
#endif

// Any call; one that must succeed; and one that must make an object (`errcode_ret` is added).
#define CALL(function, ...) (tally(#function), ENTRY(function)(__VA_ARGS__))
#define MUST(function, ...) require(CALL(function, __VA_ARGS__), #function)
#define MAKE(function, ...)                                        \
    ({                                                             \
        cl_int status_;                                            \
        __auto_type made_ = CALL(function, __VA_ARGS__, &status_); \
        require(status_, #function);                               \
        made_;                                                     \
    })

// The answer of a clGet*Info function, as a value of the given type.
#define QUERY(type, function, ...)                                   \
    ({                                                               \
        type answer_;                                                \
        MUST(function, __VA_ARGS__, sizeof answer_, &answer_, NULL); \
        answer_;                                                     \
    })

// Declares a local pointer to an extension function. The caller spells out the signature, since
// headers and runtimes disagree on those of provisional extensions.
#define EXTENSION(platform, result, function, ...)                           \
    result (*function)(__VA_ARGS__) =                                        \
        CALL(clGetExtensionFunctionAddressForPlatform, platform, #function); \
    require(!function, "looking up " #function)

// Every OpenCL parameter is an integer or a pointer, and no function has more than 14.
#define PARAMETERS                                                                          \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
        long l, long m, long n
typedef long (*any_function)(PARAMETERS);

// Tell the test a value, as `name=value`.
#define SHOW(value) printf("%s=%lld\n", #value, (long long)(value))
#define SHOW_ADDRESS(value) printf("%s=%p\n", #value, (void *)(value))

// `main` for a program whose first argument names one of the given scenarios.
struct scenario {
    const char *name;
    void (*run)(char **args);
};
#define SCENARIO(function) {#function, function}
#define SCENARIOS(...)                                                         \
    int main(int argc, char **argv) {                                          \
        const struct scenario all[] = {__VA_ARGS__};                           \
        for (size_t i = 0; argc > 1 && i < LENGTH(all); i++)                   \
            if (!strcmp(argv[1], all[i].name)) return all[i].run(argv + 2), 0; \
        require(1, "choosing a scenario");                                     \
    }

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(cl_int) };

static const char *const SOURCE =
    "kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }\n"
    "kernel void negate(global int *x) { x[get_global_id(0)] *= -1; }\n";

// The first device, a plain queue, a buffer of ITEMS zeros, and `add`, set to add 1 to each.
struct setup {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_kernel add;
    cl_mem buffer;
};

static inline cl_program program_from(cl_context context, const char *source) {
    return MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
}

static inline struct setup set_up_platform(cl_platform_id platform) {
    struct setup s = {.platform = platform};
    cl_int zeros[ITEMS] = {0}, one = 1;
    MUST(clGetDeviceIDs, s.platform, CL_DEVICE_TYPE_ALL, 1, &s.device, NULL);
    s.context = MAKE(clCreateContext, NULL, 1, &s.device, NULL, NULL);
    s.queue = MAKE(clCreateCommandQueue, s.context, s.device, 0);
    s.program = program_from(s.context, SOURCE);
    MUST(clBuildProgram, s.program, 1, &s.device, NULL, NULL, NULL);
    s.add = MAKE(clCreateKernel, s.program, "add");
    s.buffer = MAKE(clCreateBuffer, s.context, CL_MEM_COPY_HOST_PTR, BYTES, zeros);
    MUST(clSetKernelArg, s.add, 0, sizeof s.buffer, &s.buffer);
    MUST(clSetKernelArg, s.add, 1, sizeof one, &one);
    return s;
}

static inline cl_platform_id first_platform(void) {
    cl_platform_id platform;
    MUST(clGetPlatformIDs, 1, &platform, NULL);
    return platform;
}

static inline struct setup set_up(void) { return set_up_platform(first_platform()); }

static inline void tear_down(const struct setup *s) {
    MUST(clReleaseKernel, s->add);
    MUST(clReleaseMemObject, s->buffer);
    MUST(clReleaseProgram, s->program);
    MUST(clReleaseCommandQueue, s->queue);
    MUST(clReleaseContext, s->context);
}

static inline cl_kernel negate_kernel(const struct setup *s, cl_mem buffer) {
    cl_kernel kernel = MAKE(clCreateKernel, s->program, "negate");
    MUST(clSetKernelArg, kernel, 0, sizeof buffer, &buffer);
    return kernel;
}

static inline void launch_after(cl_command_queue queue, cl_kernel kernel, const cl_event *after,
                                cl_event *event) {
    size_t global = ITEMS, local = 64;
    MUST(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &global, &local, after != NULL, after,
         event);
}

static inline void launch(cl_command_queue queue, cl_kernel kernel, int times) {
    while (times--) launch_after(queue, kernel, NULL, NULL);
}

static inline void launch_and_finish(const struct setup *s, int times) {
    launch(s->queue, s->add, times);
    MUST(clFinish, s->queue);
}

static inline void show_sum(const struct setup *s) {
    cl_int items[ITEMS];
    long sum = 0;
    MUST(clEnqueueReadBuffer, s->queue, s->buffer, CL_TRUE, 0, BYTES, items, 0, NULL, NULL);
    for (int i = 0; i < ITEMS; i++) sum += items[i];
    SHOW(sum);
}

static inline void show_device_name(cl_device_id device) {
    char name[256];
    MUST(clGetDeviceInfo, device, CL_DEVICE_NAME, sizeof name, name, NULL);
    printf("device_name=%s\n", name);
}

// Holds the program until the test writes a line to it.
static inline void wait_for_test(void) {
    SHOW(getpid());
    puts("ready");
    for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}
