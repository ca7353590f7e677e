// Programs of awkward shapes, for any runtime. Prints how many kernels it launched.
//
//     PROGRAM SHAPE COUNT
#include <err.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

enum { BATCH = 200, DEPTH = 200, FAN = 2000, BRANCHES = 16 };

static long count, kernels = 1;
static _Atomic long launched;
static void *queue;

static void launch(void *on, long kernel) {
    device_launch(on, kernel);
    if (++launched % BATCH == 0) device_wait(on);
}

static long least(long a, long b) { return a < b ? a : b; }

static void plain(void) {
    for (long i = 0; i < count; i++) launch(queue, 0);
}

static void waits(void) {
    for (long i = 0; i < count / 4; i++) launch(queue, 0), device_wait(queue);
}

static void many_kernels(void) {
    for (long i = 0; i < count; i++) launch(queue, i * 7919 % kernels);
}

static void **new_queues(long number) {
    void **queues = calloc(number, sizeof *queues);
    for (long i = 0; i < number; i++) queues[i] = device_queue();
    return queues;
}

static void queues(void) {
    long number = least(MOST_QUEUES, 1000);
    void **all = new_queues(number);
    for (long i = 0; i < count; i++) launch(all[i * 7 % number], 0);
    for (long i = 0; i < number; i++) device_wait(all[i]);
}

static long share;

static void *launch_share(void *on) {
    for (long i = 0; i < share; i++) launch(on, 0);
    device_wait(on);
    return NULL;
}

static void run_threads(void **on, long queues, int number) {
    pthread_t threads[number];
    for (int t = 0; t < number; t++)
        if (pthread_create(&threads[t], NULL, launch_share, on[t % queues])) errx(1, "no thread");
    for (int t = 0; t < number; t++) pthread_join(threads[t], NULL);
}

static void threads(void) {
    long number = least(MOST_QUEUES, MOST_THREADS);
    share = count / MOST_THREADS;
    run_threads(new_queues(number), number, MOST_THREADS);
}

// Threads that come and go.
static void churn(void) {
    share = 20;
    for (long done = 0; done < count; done += share) run_threads(&queue, 1, 1);
}

// Each branch is a function of its own, so `path` picks one of 16^5 stacks.
static void branch(long path, int left);
#define BRANCH(n)                                                     \
    __attribute__((noinline)) static void branch##n(long path, int left) { \
        left ? branch(path, left - 1) : launch(queue, 0);             \
        __asm__ volatile("# " #n);                                    \
    }
#define EACH(m) m(0) m(1) m(2) m(3) m(4) m(5) m(6) m(7) m(8) m(9) m(10) m(11) m(12) m(13) m(14) m(15)
#define NAME(n) branch##n,
EACH(BRANCH)
static void branch(long path, int left) {
    static void (*const branches[])(long, int) = {EACH(NAME)};
    branches[path % BRANCHES](path / BRANCHES, left);
}

// Each stack is seen ten times.
static void stacks(void) {
    for (long i = 0; i < count; i++) branch(i * 7919 % (count / 10), 4);
}

static void arrays(void) {
    for (; launched < count; launched += FAN + 1) device_fan_in(queue, FAN);
}

// Up and down through `DEPTH` levels, with a kernel at each.
static void deep(void) {
    char name[32];
    while (launched < count) {
        for (int level = 0; level < DEPTH; level++) {
            sprintf(name, "level %d", level);
            nvtxRangePushA(name);
            launch(queue, 0);
        }
        for (int level = 0; level < DEPTH; level++) nvtxRangePop();
    }
}

// Each step has a name of its own.
static void names(void) {
    char name[32];
    for (long step = 0; launched < count; step++) {
        sprintf(name, "step %ld", step);
        nvtxRangePushA(name);
        for (int i = 0; i < 5; i++) launch(queue, 0);
        nvtxRangePop();
    }
}

// A tenth of `count` allocations are live at once, and as many are never freed.
static void memory(void) {
    long live = count / 10;
    void **held = calloc(live, sizeof *held);
    for (long i = 0; i < count / 2; i++) {
        void **place = &held[i * 7919 % live];
        if (*place) device_free(*place);
        *place = device_allocate(64 + i % 1000);
        if (i % 10 == 0) launch(queue, 0);
    }
}

static void failures(void) {
    for (long i = 0; i < count; i++) i % 10 ? device_refuse(queue) : launch(queue, 0);
}

static const struct {
    const char *name;
    void (*run)(void);
} SHAPES[] = {
    {"plain", plain},   {"waits", waits},   {"kernels", many_kernels}, {"queues", queues},
    {"threads", threads}, {"churn", churn}, {"stacks", stacks},        {"arrays", arrays},
    {"deep", deep},     {"names", names},   {"memory", memory},        {"failures", failures},
};

int main(int argc, char **argv) {
    if (argc != 3 || (count = atol(argv[2])) < 10) errx(2, "usage: %s SHAPE COUNT", argv[0]);
    for (size_t i = 0; i < sizeof SHAPES / sizeof *SHAPES; i++) {
        if (strcmp(argv[1], SHAPES[i].name)) continue;
        if (SHAPES[i].run == many_kernels) kernels = least(MOST_KERNELS, count / 10);
        device_open(kernels);
        queue = device_queue();
        SHAPES[i].run();
        device_wait(queue);
        return printf("%ld\n", (long)launched) < 0;
    }
    errx(2, "no shape is called %s", argv[1]);
}
