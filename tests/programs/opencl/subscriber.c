// Subscribers for tests. SCENARIO chooses one, and it shows what it saw.

#include "common.h"

#include <acceltrace_subscriber.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>

#ifndef TAG
#define TAG "a"
#endif
#define CALLBACK(name) static void name(acceltrace_call *call, acceltrace_data *data, void *context)
#define SUBSCRIBE(...) host->subscribe(&(acceltrace_subscription){__VA_ARGS__})

static const acceltrace_host *host;

static void show_failure(const char *failure) { printf("failure=%s\n", failure ?: "none"); }

static void show_text(acceltrace_call *call, const char *name) {
    const char *text, *failure = acceltrace_get_text(call, name, &text);
    printf("%s=%s\n", name, failure ?: text);
}

static uint64_t number(acceltrace_call *call, const char *name) {
    uint64_t value;
    const char *failure = acceltrace_get_unsigned(call, name, &value);
    require(failure != NULL, failure);
    return value;
}

CALLBACK(say_in) {
    printf("step=in %s\n", (char *)context);
    data->pointer = context;
}

CALLBACK(say_out) {
    printf("step=out %s\n", (char *)data->pointer);
    errno = ERANGE;
}

static void order(void) {
    SUBSCRIBE(.functions = "clFinish", .prologue = say_in, .epilogue = say_out, .context = TAG "1");
    SUBSCRIBE(.roles = "wait", .prologue = say_in, .epilogue = say_out, .context = TAG "2");
}

CALLBACK(spoil_errno) { errno = ERANGE; }

static void errors(void) { SUBSCRIBE(.functions = "cl*", .prologue = spoil_errno, .epilogue = spoil_errno); }

// It makes the very call that it is subscribed to, and another that is too.
CALLBACK(call_again) {
    void *queue;
    cl_context owner;
    acceltrace_get_address(call, "command_queue", &queue);
    require(clFinish(queue), "clFinish in a callback");
    require(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof owner, &owner, NULL), "asking");
    printf("called_back=%s\n", call->function->name);
}

static void recursion(void) {
    SUBSCRIBE(.functions = "clFinish,clGetCommandQueueInfo", .prologue = call_again, .epilogue = call_again);
}

CALLBACK(change_options) {
    const char *options;
    if (!acceltrace_get_text(call, "options", &options) && !strcmp(options, "-DN=1"))
        show_failure(acceltrace_set_text(call, "options", "-DN=7"));
}

CALLBACK(change_argument) {
    if (number(call, "arg_index") == 1 && number(call, "arg_value") == 2)
        show_failure(acceltrace_set_signed(call, "arg_value", -3));
}

CALLBACK(read_answer) {
    show_text(call, "param_name");
    show_text(call, "param_value");
    show_text(call, ACCELTRACE_RESULT);
}

static void values(void) {
    SUBSCRIBE(.functions = "clBuildProgram", .changes = 1, .prologue = change_options);
    SUBSCRIBE(.functions = "clSetKernelArg", .changes = 1, .prologue = change_argument);
    SUBSCRIBE(.functions = "clGetDeviceInfo", .epilogue = read_answer);
}

CALLBACK(err_before) {
    uint64_t value;
    show_failure(acceltrace_get_unsigned(call, "workdim", &value));
    show_failure(acceltrace_get_unsigned(call, "kernel", &value));
    show_failure(acceltrace_get_unsigned(call, "global_work_size[1]", &value));
    show_failure(acceltrace_get_unsigned(call, "global_work_offset[0]", &value));
    show_failure(acceltrace_get_unsigned(call, ACCELTRACE_RESULT, &value));
    show_failure(acceltrace_set_unsigned(call, "work_dim", 1ull << 32));
    show_failure(acceltrace_set_unsigned(call, "global_work_offset[1]", 1));
    show_failure(acceltrace_set_unsigned(call, "event[0]", 0));
}

CALLBACK(err_after) { show_failure(acceltrace_set_unsigned(call, "work_dim", 1)); }

static void mistakes(void) {
    SUBSCRIBE(.roles = "launch", .apis = "opencl", .changes = 1, .prologue = err_before, .epilogue = err_after);
    SUBSCRIBE(.roles = "launch", .prologue = err_after);
}

CALLBACK(fail_small) {
    void *made;
    acceltrace_get_address(call, ACCELTRACE_RETURNED, &made);
    if (number(call, "size") != 64) return;
    show_text(call, ACCELTRACE_RESULT);
    require(clReleaseMemObject(made), "releasing what the program will not get");
    acceltrace_set_text(call, ACCELTRACE_RESULT, "CL_OUT_OF_HOST_MEMORY");
}

CALLBACK(fail) { acceltrace_set_signed(call, ACCELTRACE_RESULT, CL_OUT_OF_RESOURCES); }

static void results(void) {
    SUBSCRIBE(.functions = "clCreateBuffer", .changes = 1, .epilogue = fail_small);
    SUBSCRIBE(.functions = "clFinish", .changes = 1, .epilogue = fail);
}

static acceltrace_switch *switched;
static atomic_long calls, prologues, epilogues, strays, ended_while_off;
static atomic_int is_on;
static __thread uint64_t open_call;

// Always on. Every thread flips the other subscription, also in the middle of its own calls.
CALLBACK(flip) {
    long call_number = calls++;
    if (call_number % 3 == 0) host->turn(switched, is_on = call_number % 2);
    if (call_number % 1000 == 0) sched_yield();
}

CALLBACK(count_in) { open_call = data->words[3] = ++prologues; }

CALLBACK(count_out) {
    epilogues++;
    strays += open_call == 0 || data->words[3] != open_call;
    ended_while_off += !is_on;
    open_call = 0;
}

static void show_counts(void) {
    SHOW(calls), SHOW(prologues), SHOW(epilogues), SHOW(strays), SHOW(ended_while_off);
}

static void switching(void) {
    const char *name = "clGetDeviceInfo";
    switched = SUBSCRIBE(.functions = name, .starts_off = 1, .prologue = count_in, .epilogue = count_out);
    SUBSCRIBE(.functions = name, .prologue = flip);
    atexit(show_counts);
}

// Shows the argument that READ names, as each call begins.
CALLBACK(show_argument) {
    uint64_t value;
    const char *failure = acceltrace_get_unsigned(call, getenv("READ"), &value);
    if (failure) show_failure(failure);
    else printf("%s=%llu\n", call->function->name, (unsigned long long)value);
    if (context) show_failure(acceltrace_set_unsigned(call, getenv("READ"), atoi(context)));
}

static void chosen(void) {
    SUBSCRIBE(.functions = getenv("FUNCTIONS"), .roles = getenv("ROLES"), .apis = getenv("APIS"),
              .events = getenv("EVENTS"), .changes = getenv("SET") != NULL,
              .prologue = show_argument, .context = getenv("SET"));
}

static void crash(void) { abort(); }

#ifdef OTHER_VERSION
#undef ACCELTRACE_INTERFACE_VERSION
#define ACCELTRACE_INTERFACE_VERSION OTHER_VERSION
#endif

ACCELTRACE_SUBSCRIBER(given) {
    host = given;
#define CHOOSE(scenario) if (!strcmp(getenv("SCENARIO"), #scenario)) scenario()
    CHOOSE(order); CHOOSE(errors); CHOOSE(recursion); CHOOSE(values); CHOOSE(mistakes);
    CHOOSE(results); CHOOSE(switching); CHOOSE(chosen); CHOOSE(crash);
}
