// Programs of many processes and many threads.
#include "common.h"

static void work(char **args) {
    struct setup s = set_up();
    launch_and_finish(&s, 10);
}

static void join_children(void) {
    for (int status; wait(&status) > 0;) require(status, "a child");
}

static void ask(cl_platform_id platform, int times) {
    size_t size;
    while (times--) MUST(clGetPlatformInfo, platform, CL_PLATFORM_NAME, 0, NULL, &size);
}

static void fork_first(char **args) {
    for (int i = 0; i < 3; i++)
        if (fork() == 0) work(NULL), exit(0);
    work(NULL);
    join_children();
}

// The runtime's threads do not survive a fork, so these children only ask questions. They do so
// while the parent does, and inherit a kernel in flight that is not theirs to report.
static void fork_midway(char **args) {
    struct setup s = set_up();
    cl_event gate = MAKE(clCreateUserEvent, s.context);
    launch_after(s.queue, s.add, &gate, NULL);
    for (int i = 0; i < 3; i++)
        if (fork() == 0) ask(s.platform, 2000), _exit(0);
    ask(s.platform, 2000);
    join_children();
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    launch_and_finish(&s, 9);
}

static void exec_midway(char **args) {
    work(NULL);
    execl("/proc/self/exe", "family", "work", NULL);
    require(errno, "exec");
}

// Ends while a child is still to do its work.
static void leave_a_child(char **args) {
    int started[2];
    char byte;
    require(pipe(started), "pipe");
    if (fork() == 0) {
        struct setup s = set_up();
        close(started[1]);
        wait_for_test();
        launch_and_finish(&s, 10);
        show_sum(&s);
        puts("done");
        exit(0);
    }
    close(started[1]);
    require(read(started[0], &byte, 1), "waiting for the child");
}

static struct setup shared;
static pthread_barrier_t all_started;

static void run_threads(int count, void *(*body)(void *)) {
    pthread_t threads[count];
    pthread_barrier_init(&all_started, NULL, count);
    for (int i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, body, NULL), "thread");
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all_started);
}

static void *ask_together(void *unused) {
    ask(shared.platform, 1);
    pthread_barrier_wait(&all_started);
    ask(shared.platform, 20);
    return NULL;
}

// args[0] rounds of args[1] threads that are all alive at once.
static void threads(char **args) {
    shared.platform = first_platform();
    for (int round = atoi(args[0]); round--;) run_threads(atoi(args[1]), ask_together);
    puts("done");
}

static void *launch_together(void *unused) {
    cl_kernel negate = negate_kernel(&shared, shared.buffer);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < 20; i++) {
        launch(shared.queue, negate, 10);
        MUST(clFinish, shared.queue);
    }
    return NULL;
}

static void shared_queue(char **args) {
    shared = set_up();
    run_threads(8, launch_together);
}

static void *launch_and_leave(void *unused) {
    launch(shared.queue, shared.add, 10);
    return NULL;
}

static void finish_for_another_thread(char **args) {
    shared = set_up();
    run_threads(1, launch_and_leave);
    MUST(clFinish, shared.queue);
    raise(SIGKILL);
}

static void work_at_exit(void) { launch_and_finish(&shared, 10); }

static void exit_handler(char **args) {
    shared = set_up();
    launch_and_finish(&shared, 10);
    atexit(work_at_exit);
}

SCENARIOS(SCENARIO(work), SCENARIO(fork_first), SCENARIO(fork_midway), SCENARIO(exec_midway),
          SCENARIO(leave_a_child), SCENARIO(threads), SCENARIO(shared_queue),
          SCENARIO(finish_for_another_thread), SCENARIO(exit_handler))
