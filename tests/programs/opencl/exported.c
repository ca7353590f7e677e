// A program of which the tests of exports know every call.
#include "common.h"

// What a name may hold that a file format, a terminal or a spreadsheet might act on.
static const char HOSTILE[] = "=1+1 \"a\",'b'\\\n\x1b[2J\xff\xc3\xa9";

static void push(const char *name) {
    void (*function)(uint64_t, const char *, size_t) = dlsym(RTLD_DEFAULT, "acceltrace_range_push");
    function(1, name, strlen(name));
}

static void pop(void) { ((void (*)(uint64_t))dlsym(RTLD_DEFAULT, "acceltrace_range_pop"))(1); }

// It has a context and a queue of its own.
static void *second_thread(void *unused) {
    struct setup s = set_up();
    launch_and_finish(&s, 2);
    printf("second_tid=%d\n", gettid());
    return NULL;
}

int main(void) {
    struct setup s = set_up();
    SHOW(getpid());
    SHOW_ADDRESS(s.queue);
    SHOW_ADDRESS(s.context);
    SHOW_ADDRESS(s.add);
    SHOW_ADDRESS(s.buffer);
    show_device_name(s.device);
    char version[256], folder[4096];
    MUST(clGetDeviceInfo, s.device, CL_DRIVER_VERSION, sizeof version, version, NULL);
    printf("driver=%s\nfolder=%s\n", version, getcwd(folder, sizeof folder));
    printf("variable=%s\nhas_path=%d\n", getenv("VARIABLE") ?: "", getenv("PATH") != NULL);

    cl_int items[ITEMS] = {0};
    for (int step = 0; step < 3; step++) {
        push("one step");
        MUST(clEnqueueWriteBuffer, s.queue, s.buffer, CL_TRUE, 0, BYTES, items, 0, NULL, NULL);
        push(HOSTILE);
        launch(s.queue, s.add, 10);
        pop();
        pop();
    }
    size_t plane[] = {32, 4};
    MUST(clEnqueueNDRangeKernel, s.queue, s.add, 2, NULL, plane, NULL, 0, NULL, NULL);
    SHOW(__LINE__ - 1);
    MUST(clEnqueueTask, s.queue, s.add, 0, NULL, NULL);
    MUST(clEnqueueFillBuffer, s.queue, s.buffer, items, 4, 0, 64, 0, NULL, NULL);
    MUST(clEnqueueMarkerWithWaitList, s.queue, 0, NULL, NULL);
    CALL(clEnqueueReadBuffer, s.queue, s.buffer, CL_TRUE, BYTES, BYTES, items, 0, NULL, NULL);
    MUST(clFinish, s.queue);

    cl_event gate = MAKE(clCreateUserEvent, s.context);
    for (int i = 0; i < 5; i++) QUERY(cl_int, clGetEventInfo, gate, CL_EVENT_COMMAND_EXECUTION_STATUS);

    pthread_t thread;
    pthread_create(&thread, NULL, second_thread, NULL);
    pthread_join(thread, NULL);

    // This one can never start.
    launch_after(s.queue, negate_kernel(&s, s.buffer), &gate, NULL);
    _exit(0);
}
