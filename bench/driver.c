// The traced side of `cargo xtask bench`: runs one scenario on one runtime, and times itself.
//
//     PROGRAM REPORT SCENARIO COUNT THREADS
//
// The report is JSON, and goes to a file because some tracers write to standard output.
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "workload.h"

// Launches between two waits.
enum { BATCH = 1000 };

static uint64_t count;
static unsigned threads;

// What the trace must hold.
static uint64_t cheap_calls, kernels;

// The scenario's own results, as the members of a JSON object.
static char figures[256];

static void figure(const char *name, double value) {
    size_t used = strlen(figures);
    snprintf(figures + used, sizeof figures - used, "%s\"%s\": %.3f", used ? ", " : "", name, value);
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static uint64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, body, argument))) err(1, "pthread_create");
    return thread;
}

// Else the kernel compiler's peak would hide what a tracer holds.
static void reset_peak_memory(void) {
    FILE *file = fopen("/proc/self/clear_refs", "w");
    if (!file || fputs("5", file) < 0 || fclose(file)) err(1, "/proc/self/clear_refs");
}

static double peak_memory(void) {
    FILE *file = fopen("/proc/self/status", "r");
    if (!file) err(1, "/proc/self/status");
    char line[256];
    double kibibytes;
    do {
        if (!fgets(line, sizeof line, file)) errx(1, "no VmHWM in /proc/self/status");
    } while (sscanf(line, "VmHWM: %lf", &kibibytes) != 1);
    fclose(file);
    return kibibytes * 1024;
}

static void *call_in_a_loop(void *caller) {
    for (uint64_t i = 0, share = count / threads; i < share; i++) workload_cheap_call(caller, i);
    return NULL;
}

// COUNT cheap calls, shared between THREADS threads, of which the main thread is one.
static void calls(void) {
    struct caller *callers[threads];
    pthread_t others[threads];
    for (unsigned t = 0; t < threads; t++) callers[t] = workload_new_caller();
    reset_peak_memory();

    uint64_t cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID), start = now();
    for (unsigned t = 1; t < threads; t++) others[t] = start_thread(call_in_a_loop, callers[t]);
    call_in_a_loop(callers[0]);
    for (unsigned t = 1; t < threads; t++) pthread_join(others[t], NULL);
    uint64_t wall = now() - start;
    cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;

    cheap_calls = count / threads * threads;
    figure("wall_ns", (double)wall * threads / cheap_calls);
    figure("cpu_ns", (double)cpu / cheap_calls);
    figure("peak_bytes", peak_memory());
}

// COUNT cheap calls, each timed. The clock's own cost is in the untraced figure too.
static void latency(void) {
    enum { BUCKETS = 1 << 20 };
    static uint32_t calls_by_ns[BUCKETS];
    struct caller *caller = workload_new_caller();

    uint64_t before = now();
    for (; cheap_calls < count; cheap_calls++) {
        workload_cheap_call(caller, cheap_calls);
        uint64_t after = now();
        if (after - before < BUCKETS) calls_by_ns[after - before]++;
        before = after;
    }

    uint64_t ns = 0;
    for (uint64_t seen = 0; (seen += calls_by_ns[ns]) < count - count / 1000;)
        if (++ns == BUCKETS) errx(1, "the 99.9th percentile is over %d ns", BUCKETS);
    figure("p999_ns", ns);
}

// COUNT empty kernels, in batches. Means, since a median would hide a tracer's periodic work.
static void launches(void) {
    // The runtime may compile or load the kernel at its first launch.
    workload_launch();
    workload_wait();

    uint64_t timed = 0, in_launches = 0, cpu = read_clock(CLOCK_THREAD_CPUTIME_ID), start = now();
    for (; timed < count; timed += BATCH) {
        uint64_t before = now();
        for (int i = 0; i < BATCH; i++) workload_launch();
        in_launches += now() - before;
        workload_wait();
    }
    uint64_t wall = now() - start;
    cpu = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu;

    kernels = timed + 1;
    figure("launch_ns", (double)in_launches / timed);
    figure("thread_cpu_ns", (double)cpu / timed);
    figure("wall_ns", (double)wall / timed);
}

static void timed_launches(void) {
    _Static_assert((int)BATCH <= MOST_TIMED_IN_FLIGHT, "each launch of a batch holds an event");
    workload_take_times();
    launches();
}

// xorshift64*, with a fixed seed so that every tracer sees the same calls.
static uint64_t next_random(void) {
    static uint64_t state = 1;
    state ^= state >> 12;
    state ^= state << 25;
    state ^= state >> 27;
    return state * UINT64_C(0x2545F4914F6CDD1D) >> 32;
}

// About COUNT calls that compress like a real program's.
static void mixed(void) {
    uint64_t made = 0;
    while (made < count) {
        for (int i = 0; i < BATCH; i++, kernels++) made += workload_mixed_launch(next_random);
        workload_wait();
        made++;
    }
    figure("calls", made);
}

static pthread_barrier_t has_called, may_end;
static uint64_t in_first_calls;

static void *call_once(void *caller) {
    workload_cheap_call(caller, 0);
    return NULL;
}

static void *call_once_and_stay(void *caller) {
    uint64_t before = now();
    call_once(caller);
    in_first_calls += now() - before;
    pthread_barrier_wait(&has_called);
    pthread_barrier_wait(&may_end);
    return NULL;
}

// THREADS threads that stay, so that no buffer can be reused; then COUNT that come and go.
static void new_threads(void) {
    struct caller *caller = workload_new_caller();
    pthread_t staying[threads];
    pthread_barrier_init(&has_called, NULL, 2);
    pthread_barrier_init(&may_end, NULL, threads + 1);
    for (unsigned t = 0; t < threads; t++) {
        staying[t] = start_thread(call_once_and_stay, caller);
        pthread_barrier_wait(&has_called);
    }
    pthread_barrier_wait(&may_end);
    for (unsigned t = 0; t < threads; t++) pthread_join(staying[t], NULL);
    figure("first_call_ns", (double)in_first_calls / threads);

    uint64_t start = now();
    for (uint64_t t = 0; t < count; t++) pthread_join(start_thread(call_once, caller), NULL);
    figure("lifetime_ns", (double)(now() - start) / count);
    cheap_calls = threads + count;
}

// Does nothing until standard input ends.
static void idle(void) {
    while (getchar() != EOF) continue;
}

// Renamed into place, since the harness may be watching for it.
static void write_file(const char *path, const char *suffix, const char *text) {
    char name[4096], draft[4096];
    snprintf(name, sizeof name, "%s%s", path, suffix);
    snprintf(draft, sizeof draft, "%s.draft", path);
    FILE *file = fopen(draft, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) || rename(draft, name)) err(1, "%s", name);
}

static const struct {
    const char *name;
    void (*run)(void);
} SCENARIOS[] = {
    {"calls", calls}, {"latency", latency},         {"launches", launches},
    {"mixed", mixed}, {"new-threads", new_threads}, {"idle", idle},
    {"timed-launches", timed_launches},
};

int main(int argc, char **argv) {
    if (argc != 5) errx(2, "usage: %s REPORT SCENARIO COUNT THREADS", argv[0]);
    void (*scenario)(void) = NULL;
    for (size_t i = 0; i < sizeof SCENARIOS / sizeof *SCENARIOS; i++)
        if (!strcmp(argv[2], SCENARIOS[i].name)) scenario = SCENARIOS[i].run;
    if (!scenario) errx(2, "no scenario is called %s", argv[2]);
    count = strtoull(argv[3], NULL, 10);
    threads = strtoul(argv[4], NULL, 10);
    if (!threads || count < threads) errx(2, "COUNT must be at least THREADS, and that at least 1");

    char text[512];
    workload_open();
    // Says that we are ready, and lets the harness tell us from the tracer's processes.
    snprintf(text, sizeof text, "%d", getpid());
    write_file(argv[1], ".pid", text);

    scenario();

    snprintf(text, sizeof text,
             "{\"cheap_calls\": %ju, \"kernels\": %ju, \"cpu_ns\": %ju, \"ended_ns\": %ju,"
             " \"figures\": {%s}}\n",
             (uintmax_t)cheap_calls, (uintmax_t)kernels,
             (uintmax_t)read_clock(CLOCK_PROCESS_CPUTIME_ID), (uintmax_t)now(), figures);
    write_file(argv[1], "", text);
}
