// Prints everything through which a program could notice a tracer that turns on profiling and
// holds events. The output must be the same with and without one.
#include "common.h"

static void show_queue(cl_command_queue queue, cl_kernel kernel) {
    SHOW(QUERY(cl_command_queue_properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES));

    size_t size = 99;
    SHOW(CALL(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size));
    SHOW(size);
    // Exactly the room that was asked for, which is too little for a list that has been added to.
    cl_queue_properties list[8];
    memset(list, 0xff, sizeof list);
    if (size && size <= sizeof list)
        SHOW(CALL(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES_ARRAY, size, list, NULL));
    for (size_t i = 0; i < LENGTH(list); i++) SHOW(list[i]);

    cl_event event;
    launch_after(queue, kernel, NULL, &event);
    MUST(clFinish, queue);
    for (cl_uint name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++) {
        cl_ulong time = 0;
        SHOW(CALL(clGetEventProfilingInfo, event, name, sizeof time, &time, NULL));
        SHOW(time != 0);
    }
    SHOW(CALL(clGetEventProfilingInfo, event, 0xdead, 0, NULL, NULL));
    MUST(clReleaseCommandQueue, queue);
    // The event outlives the program's hold on its queue.
    cl_ulong time;
    SHOW(CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    MUST(clReleaseEvent, event);
}

// Ten queues, each released before the next is made, so handles are likely to be used again.
static void queues(char **args) {
    struct setup s = set_up();
    cl_command_queue_properties flags[] = {0, CL_QUEUE_PROFILING_ENABLE, 0,
                                           CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
    for (size_t i = 0; i < LENGTH(flags); i++) {
        cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, flags[i], 0};
        show_queue(MAKE(clCreateCommandQueue, s.context, s.device, flags[i]), s.add);
        show_queue(MAKE(clCreateCommandQueueWithProperties, s.context, s.device, list), s.add);
        SHOW(list[1]);
    }
    static const cl_queue_properties empty[] = {0};
    show_queue(MAKE(clCreateCommandQueueWithProperties, s.context, s.device, empty), s.add);
    show_queue(MAKE(clCreateCommandQueueWithProperties, s.context, s.device, NULL), s.add);
}

// A runtime's threads drop their references a moment after a wait returns. This gives them time
// to reach the count that should remain, and yields the last count seen.
#define SETTLED(expected, function, ...)                                     \
    ({                                                                       \
        cl_uint count_ = QUERY(cl_uint, function, __VA_ARGS__);              \
        for (int tries_ = 0; count_ != (expected) && tries_ < 200; tries_++) \
            usleep(10000), count_ = QUERY(cl_uint, function, __VA_ARGS__);   \
        count_;                                                              \
    })

static void reference_counts(char **args) {
    struct setup s = set_up();
    cl_uint of_context = QUERY(cl_uint, clGetContextInfo, s.context, CL_CONTEXT_REFERENCE_COUNT);
    SHOW(of_context);
    SHOW(QUERY(cl_uint, clGetCommandQueueInfo, s.queue, CL_QUEUE_REFERENCE_COUNT));

    cl_event gate = MAKE(clCreateUserEvent, s.context), event;
    launch_after(s.queue, s.add, &gate, &event);
    SHOW(QUERY(cl_uint, clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
    MUST(clRetainEvent, event);
    SHOW(QUERY(cl_uint, clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
    MUST(clReleaseEvent, event);
    launch(s.queue, s.add, 9);
    SHOW(QUERY(cl_uint, clGetCommandQueueInfo, s.queue, CL_QUEUE_REFERENCE_COUNT));

    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    MUST(clFinish, s.queue);
    SHOW(SETTLED(1, clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
    MUST(clReleaseEvent, event);
    MUST(clReleaseEvent, gate);
    SHOW(SETTLED(1, clGetCommandQueueInfo, s.queue, CL_QUEUE_REFERENCE_COUNT));
    SHOW(SETTLED(of_context, clGetContextInfo, s.context, CL_CONTEXT_REFERENCE_COUNT));
    SHOW(SETTLED(1, clGetMemObjectInfo, s.buffer, CL_MEM_REFERENCE_COUNT));
    SHOW(SETTLED(1, clGetKernelInfo, s.add, CL_KERNEL_REFERENCE_COUNT));
}

static void note_destruction(cl_context context, void *destroyed) { *(atomic_int *)destroyed = 1; }

// One event or queue kept by the tracer would keep the context alive.
static void destruction(char **args) {
    static atomic_int destroyed;
    struct setup s = set_up();
    MUST(clSetContextDestructorCallback, s.context, note_destruction, &destroyed);
    launch_and_finish(&s, 10);
    tear_down(&s);
    for (int tries = 0; !destroyed && tries < 500; tries++) usleep(10000);
    SHOW(destroyed);
}

static int is_complete(cl_event event) {
    return QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_COMPLETE;
}

// A tracer that waited for the held kernel, at any of these calls, would wait for ever.
static void hold_one_and_run_another(struct setup *s, cl_command_queue holding,
                                     cl_command_queue running) {
    cl_event gate = MAKE(clCreateUserEvent, s->context), held, free;
    cl_kernel negate = negate_kernel(s, MAKE(clCreateBuffer, s->context, 0, BYTES, NULL));
    launch_after(holding, s->add, &gate, &held);
    launch_after(running, negate, NULL, &free);
    MUST(clFlush, holding);
    MUST(clWaitForEvents, 1, &free);
    SHOW(is_complete(free));
    SHOW(is_complete(held));
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    MUST(clWaitForEvents, 1, &held);
    cl_ulong time;
    SHOW(CALL(clGetEventProfilingInfo, gate, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    show_sum(s);
}

static void user_events(char **args) {
    struct setup s = set_up();
    hold_one_and_run_another(&s, s.queue, MAKE(clCreateCommandQueue, s.context, s.device, 0));
}

static void out_of_order(char **args) {
    struct setup s = set_up();
    cl_command_queue queue =
        MAKE(clCreateCommandQueue, s.context, s.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    hold_one_and_run_another(&s, queue, queue);
}

static void released_queue(char **args) {
    struct setup s = set_up();
    cl_command_queue queue = MAKE(clCreateCommandQueue, s.context, s.device, 0);
    cl_event gate = MAKE(clCreateUserEvent, s.context), event;
    launch_after(queue, s.add, &gate, &event);
    MUST(clReleaseCommandQueue, queue);
    MUST(clSetUserEventStatus, gate, CL_COMPLETE);
    MUST(clWaitForEvents, 1, &event);
    show_sum(&s);
}

static void cancelled(char **args) {
    struct setup s = set_up();
    cl_event gate = MAKE(clCreateUserEvent, s.context), event;
    launch_after(s.queue, s.add, &gate, &event);
    MUST(clSetUserEventStatus, gate, -1);
    SHOW(CALL(clWaitForEvents, 1, &event));
    SHOW(QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) < 0);
}

static atomic_int callbacks_done;

static void call_back_into_opencl(cl_event event, cl_int status, void *data) {
    struct setup *s = data;
    QUERY(cl_uint, clGetKernelInfo, s->add, CL_KERNEL_NUM_ARGS);
    launch(s->queue, s->add, 1);
    MUST(clFlush, s->queue);
    callbacks_done++;
}

// Ten callbacks on the runtime's threads, and ten inside the call that sets them.
static void callbacks(char **args) {
    struct setup s = set_up();
    cl_command_queue queue = MAKE(clCreateCommandQueue, s.context, s.device, 0);
    for (int i = 0; i < 20; i++) {
        cl_event gate = MAKE(clCreateUserEvent, s.context), event;
        launch_after(queue, s.add, &gate, &event);
        if (i % 2) MUST(clSetEventCallback, event, CL_COMPLETE, call_back_into_opencl, &s);
        MUST(clSetUserEventStatus, gate, CL_COMPLETE);
        MUST(clFinish, queue);
        if (i % 2 == 0) MUST(clSetEventCallback, event, CL_COMPLETE, call_back_into_opencl, &s);
        while (callbacks_done <= i) usleep(100);
        MUST(clFinish, s.queue);
    }
    show_sum(&s);
}

// One variable as both wait list and output. Intel's runtime refuses that; PoCL 3.1 aborts.
static void chained_event(char **args) {
    struct setup s = set_up();
    size_t global = ITEMS;
    cl_event event;
    launch_after(s.queue, s.add, NULL, &event);
    cl_event first = event;
    SHOW(CALL(clEnqueueNDRangeKernel, s.queue, s.add, 1, NULL, &global, NULL, 1, &event, &event));
    SHOW(event == first);
    show_sum(&s);
}

// Enough calls to make the ring grow and fill, and a read of a wild pointer, all of which take
// system calls that can fail.
static void *count_errno_changes(void *data) {
    struct setup *s = data;
    int changes = 0;
    for (int i = 0; i < 300000; i++) {
        errno = EDOM;
        if (i % 1000)
            CALL(clSetKernelArg, s->add, 1, sizeof i, &i);
        else
            CALL(clSetKernelArg, s->add, 9, 4, (void *)8);
        changes += errno != EDOM;
    }
    SHOW(changes);
    return NULL;
}

static void error_number(char **args) {
    SHOW(errno);
    struct setup s = set_up();
    count_errno_changes(&s);
    pthread_t thread;
    pthread_create(&thread, NULL, count_errno_changes, &s);
    pthread_join(thread, NULL);
}

static void show_signals(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        const char *how = action.sa_handler == SIG_DFL   ? "default"
                          : action.sa_handler == SIG_IGN ? "ignored"
                                                         : "handled";
        printf("signal %d: %s, blocked %d\n", number, how, sigismember(&blocked, number));
    }
}

static void signals(char **args) {
    show_signals();
    struct setup s = set_up();
    launch_and_finish(&s, 1);
    show_signals();
}

// Runs args with unusual signal settings, as nohup or a job scheduler would.
static void with_odd_signals(char **args) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    execvp(args[0], args);
    require(errno, args[0]);
}

SCENARIOS(SCENARIO(queues), SCENARIO(reference_counts), SCENARIO(destruction),
          SCENARIO(user_events), SCENARIO(out_of_order), SCENARIO(released_queue),
          SCENARIO(cancelled), SCENARIO(callbacks), SCENARIO(chained_event), SCENARIO(error_number),
          SCENARIO(signals), SCENARIO(with_odd_signals))
