/* Times takes at the end of 512 different chains of 40 frames, visited in a scattered order. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "probe.h"

enum { PATHS = 512, FUNCTIONS = 1000, DEPTH = 36, NOTHING = -1 };
typedef int (*Link)(const unsigned short *, int, int);
static const Link links[FUNCTIONS];
static unsigned short paths[PATHS][DEPTH];

/* A thousand functions, with frames of ten sizes. */
#define TEN(m, n) m(n##0) m(n##1) m(n##2) m(n##3) m(n##4) m(n##5) m(n##6) m(n##7) m(n##8) m(n##9)
#define HUNDRED(m, n)                                                                  \
    TEN(m, n##0) TEN(m, n##1) TEN(m, n##2) TEN(m, n##3) TEN(m, n##4) TEN(m, n##5)      \
    TEN(m, n##6) TEN(m, n##7) TEN(m, n##8) TEN(m, n##9)
#define ALL(m)                                                                         \
    HUNDRED(m, 10) HUNDRED(m, 11) HUNDRED(m, 12) HUNDRED(m, 13) HUNDRED(m, 14)         \
    HUNDRED(m, 15) HUNDRED(m, 16) HUNDRED(m, 17) HUNDRED(m, 18) HUNDRED(m, 19)
#define DEFINE(n)                                                                      \
    static FRAME int link##n(const unsigned short *path, int left, int mode) {         \
        volatile char space[16 + n % 10 * 32];                                         \
        space[0] = 0;                                                                  \
        if (left) return links[*path](path + 1, left - 1, mode);                       \
        return mode == NOTHING ? 0 : probe_take(mode);                                 \
    }
#define NAME(n) link##n,
ALL(DEFINE)
static const Link links[FUNCTIONS] = {ALL(NAME)};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Nanoseconds for each descent. */
static FRAME double pass(int mode, int count) {
    double start = now();
    for (int i = 0; i < PATHS; i++) link1000(paths[i * 37 % count], DEPTH - 3, mode);
    return (now() - start) / PATHS;
}

/* What a take adds to a descent. The two alternate, so that both meet the same noise. */
static FRAME double added(int mode, int count) {
    double best[2] = {1e18, 1e18};
    for (int round = 0; round < 2000; round++) {
        double time = pass(round % 2 ? mode : NOTHING, count);
        if (time < best[round % 2]) best[round % 2] = time;
    }
    return best[1] - best[0];
}

static void *first_take(void *label) {
    double start = now();
    probe_take(SITE);
    if (label) printf("%-44s %9.0f ns\n", (char *)label, now() - start);
    return NULL;
}

int main(void) {
    unsigned random = 1;
    for (int i = 0; i < PATHS * DEPTH; i++) {
        random = random * 1664525 + 1013904223;
        paths[i / DEPTH][i % DEPTH] = (random >> 16) % FUNCTIONS;
    }
    first_take("first take of the process");
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, first_take, i ? "first take of a new thread" : NULL);
        pthread_join(thread, NULL);
    }
    printf("%-44s %9.0f ns\n", "native, 40 frames, first sight", pass(FULL, PATHS));
    printf("%-44s %9.0f ns\n", "site, 1 path", added(SITE, 1));
    printf("%-44s %9.0f ns\n", "site, 32 paths", added(SITE, 32));
    printf("%-44s %9.0f ns\n", "site, 512 paths", added(SITE, PATHS));
    printf("%-44s %9.0f ns\n", "native, 40 frames, 1 path", added(FULL, 1));
    printf("%-44s %9.0f ns\n", "native, 40 frames, 512 paths", added(FULL, PATHS));
}
