// Prints each launch on any runtime, with its result and how long it took, and each SYCL task.
//
//     cc -shared -fPIC -I../include -o liblaunch_log.so launch_log.c
//     acceltrace record --subscriber liblaunch_log.so -- PROGRAM

#include <acceltrace_subscriber.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void before(acceltrace_call *call, acceltrace_data *data, void *context) {
    data->words[0] = now();
}

static void after(acceltrace_call *call, acceltrace_data *data, void *context) {
    const char *result, *failure = acceltrace_get_text(call, ACCELTRACE_RESULT, &result);
    fprintf(stderr, "launch: %s %s %s %" PRIu64 " ns\n", call->function->api, call->function->name,
            failure ? failure : result, now() - data->words[0]);
}

static void on_task(acceltrace_call *task, acceltrace_data *data, void *context) {
    uint64_t queue;
    acceltrace_get_unsigned(task, "queue_id", &queue);
    fprintf(stderr, "task: queue %" PRIu64 "\n", queue);
}

ACCELTRACE_SUBSCRIBER(host) {
    host->subscribe(
        &(acceltrace_subscription){.roles = "launch", .prologue = before, .epilogue = after});
    host->subscribe(&(acceltrace_subscription){.events = "task_begin", .prologue = on_task});
}
