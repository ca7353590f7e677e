// Ways for a program to end without running its exit handlers.
#include "common.h"

#include <sys/resource.h>

// Runs 1,000 kernels and clFinish, then ends in the way args[0] names.
static void after_finish(char **args) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct setup s = set_up();
    launch_and_finish(&s, 1000);
    if (!strcmp(args[0], "kill")) raise(SIGKILL);
    if (!strcmp(args[0], "segv")) *(volatile int *)8 = 0;
    if (!strcmp(args[0], "abort")) abort();
    _exit(7);
}

static int main_thread_sleeps(void) {
    char state = 0;
    FILE *stat = fopen("/proc/self/stat", "r");
    require(fscanf(stat, "%*d (%*[^)]) %c", &state) != 1, "reading the thread's state");
    fclose(stat);
    return state == 'S';
}

// The main thread has nowhere to sleep for long but in the call that cannot return.
static void *kill_when_blocked(void *unused) {
    for (int in_a_row = 0; in_a_row < 20; usleep(10000))
        in_a_row = main_thread_sleeps() ? in_a_row + 1 : 0;
    kill(getpid(), SIGKILL);
    return NULL;
}

// Finishes 10 `add` kernels, then is killed in the function args[0], waiting for 3 `negate`
// kernels that can never start.
static void while_blocked(char **args) {
    struct setup s = set_up();
    launch_and_finish(&s, 10);
    cl_kernel negate = negate_kernel(&s, s.buffer);
    cl_event gate = MAKE(clCreateUserEvent, s.context), *held = calloc(3, sizeof *held);
    for (int i = 0; i < 3; i++) launch_after(s.queue, negate, &gate, &held[i]);
    SHOW(getpid());
    SHOW_ADDRESS(s.queue);
    SHOW_ADDRESS(s.buffer);
    for (int i = 0; i < 3; i++) SHOW_ADDRESS(held[i]);

    pthread_t killer;
    pthread_create(&killer, NULL, kill_when_blocked, NULL);
    char host[100];
    if (!strcmp(args[0], "clFinish")) MUST(clFinish, s.queue);
    if (!strcmp(args[0], "clWaitForEvents")) MUST(clWaitForEvents, 3, held);
    MUST(clEnqueueReadBuffer, s.queue, s.buffer, CL_TRUE, 8, sizeof host, host, 3, held, NULL);
}

// Is killed after waiting for one `add` kernel that overtook 1,000 others on its queue.
static void after_overtaking(char **args) {
    struct setup s = set_up();
    cl_command_queue queue =
        MAKE(clCreateCommandQueue, s.context, s.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel negate = negate_kernel(&s, MAKE(clCreateBuffer, s.context, 0, BYTES, NULL));
    cl_event gate = MAKE(clCreateUserEvent, s.context), last;
    for (int i = 0; i < 1000; i++) launch_after(queue, negate, &gate, NULL);
    launch_after(queue, s.add, NULL, &last);
    MUST(clWaitForEvents, 1, &last);
    raise(SIGKILL);
}

// Returns from main with a kernel that can never start.
static void abandoning_a_kernel(char **args) {
    struct setup s = set_up();
    cl_event gate = MAKE(clCreateUserEvent, s.context);
    launch_after(s.queue, s.add, &gate, NULL);
}

SCENARIOS(SCENARIO(after_finish), SCENARIO(while_blocked), SCENARIO(after_overtaking),
          SCENARIO(abandoning_a_kernel))
