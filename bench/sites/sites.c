// The traced side of the benchmark of call sites, stacks and ranges. It is built as a library,
// which a bare executable or Python loads.
//
//     PROGRAM REPORT waits COUNT PATHS
//     PROGRAM REPORT ranges COUNT
//
// The report is the thread's CPU nanoseconds for each of COUNT, and then the time that it ended.
#include <err.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../workload.h"

// With the callers above them and the runtime's frames below, the links make 40 frames.
enum { MOST_PATHS = 512, FUNCTIONS = 1000, LINKS = 34 };
typedef void (*Link)(const unsigned short *, int);
static const Link links[FUNCTIONS];
static unsigned short paths[MOST_PATHS][LINKS];

// A thousand functions, with frames of ten sizes.
#define TEN(m, n) m(n##0) m(n##1) m(n##2) m(n##3) m(n##4) m(n##5) m(n##6) m(n##7) m(n##8) m(n##9)
#define HUNDRED(m, n)                                                             \
    TEN(m, n##0) TEN(m, n##1) TEN(m, n##2) TEN(m, n##3) TEN(m, n##4) TEN(m, n##5) \
    TEN(m, n##6) TEN(m, n##7) TEN(m, n##8) TEN(m, n##9)
#define ALL(m)                                                                 \
    HUNDRED(m, 10) HUNDRED(m, 11) HUNDRED(m, 12) HUNDRED(m, 13) HUNDRED(m, 14) \
    HUNDRED(m, 15) HUNDRED(m, 16) HUNDRED(m, 17) HUNDRED(m, 18) HUNDRED(m, 19)
#define DEFINE(n)                                                \
    static void link##n(const unsigned short *path, int left) {  \
        volatile char space[16 + n % 10 * 32];                   \
        space[0] = 0;                                            \
        left ? links[*path](path + 1, left - 1) : workload_wait(); \
        space[1] = space[0];                                     \
    }
#define NAME(n) link##n,
ALL(DEFINE)
static const Link links[FUNCTIONS] = {ALL(NAME)};

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// Waits on an empty queue, the cheapest call that takes a stack, at the end of each path in turn.
static void waits(long count, int path_count) {
    if (!path_count)
        while (count--) workload_wait();
    for (long i = 0; i < count; i++) link1000(paths[i * 37 % path_count], LINKS - 1);
}

static void ranges(long count, int unused) {
    (void)unused;
    const char *names[] = {"forward", "backward", "optimizer step", "load the next batch"};
    for (long i = 0; i < count; i++) {
        nvtxRangePushA(names[i % 4]);
        nvtxRangePop();
    }
}

void measure(const char *report, const char *scenario, long count, int path_count) {
    unsigned random = 1;
    for (int i = 0; i < MOST_PATHS * LINKS; i++) {
        random = random * 1664525 + 1013904223;
        paths[i / LINKS][i % LINKS] = (random >> 16) % FUNCTIONS;
    }
    void (*run)(long, int) = strcmp(scenario, "ranges") ? waits : ranges;
    if (run == waits) workload_open();

    // The first pass defines each stack.
    double start = 0;
    for (volatile int pass = 0; pass < 2; pass++) {
        start = read_clock(CLOCK_THREAD_CPUTIME_ID);
        run(pass ? count : MOST_PATHS, path_count);
    }
    double each = (read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / count;

    FILE *file = fopen(report, "w");
    if (!file || fprintf(file, "[%f, %f]", each, read_clock(CLOCK_MONOTONIC)) < 0 || fclose(file))
        err(1, "%s", report);
}

int main(int argc, char **argv) {
    int path_count = argc > 4 ? atoi(argv[4]) : 0;
    if (argc < 4 || path_count > MOST_PATHS) errx(2, "usage: REPORT SCENARIO COUNT [PATHS]");
    measure(argv[1], argv[2], atol(argv[3]), path_count);
}
