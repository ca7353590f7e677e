// Calls from known lines. A comment in brackets names its line for the tests.
#include "common.h"

#define FRAME __attribute__((noinline, noclone))

static const size_t GLOBAL = ITEMS, LOCAL = 64;

static FRAME void inner(const struct setup *s, cl_kernel kernel) {
    MUST(clEnqueueNDRangeKernel, s->queue, kernel, 1, 0, &GLOBAL, &LOCAL, 0, 0, 0); // [launch]
    asm volatile("");
}

static FRAME void outer(const struct setup *s, cl_kernel kernel) {
    inner(s, kernel); // [outer]
    asm volatile("");
}

static FRAME void descend(const struct setup *s, int depth) {
    depth ? descend(s, depth - 1) : inner(s, s->add); // [descend]
    asm volatile("");
}

// One call of each kind. `add` runs 3 times through `outer`, and `negate` twice without it.
static void kinds(char **args) {
    struct setup s = set_up();
    cl_int items[ITEMS];
    cl_mem buffer = MAKE(clCreateBuffer, s.context, CL_MEM_COPY_HOST_PTR, BYTES, items); // [create]
    void *shared = CALL(clSVMAlloc, s.context, CL_MEM_READ_WRITE, BYTES, 0); // [allocate]
    cl_kernel negate = negate_kernel(&s, buffer);
    for (volatile int i = 0; i < 3; i++) outer(&s, s.add); // [loop]
    for (volatile int i = 0; i < 2; i++) inner(&s, negate); // [direct]
    MUST(clEnqueueReadBuffer, s.queue, buffer, CL_TRUE, 0, BYTES, items, 0, NULL, NULL); // [copy]
    MUST(clFinish, s.queue); // [wait]
    SHOW(CALL(clSetKernelArg, s.add, 99, sizeof buffer, &buffer)); // [fail]
    CALL(clSVMFree, s.context, shared);
}

static void deep(char **args) {
    struct setup s = set_up();
    descend(&s, atoi(args[0])); // [deep]
    MUST(clFinish, s.queue);
}

// Loads, uses and unloads each library in turn, so that they come to lie at the same address.
static void plugins(char **args) {
    struct setup s = set_up();
    for (; *args; args++) {
        void *library = dlopen(*args, RTLD_NOW);
        require(!library, *args);
        ((void (*)(cl_command_queue))dlsym(library, "wait_in_plugin"))(s.queue);
        dlclose(library);
        require(dlopen(*args, RTLD_NOW | RTLD_NOLOAD) != NULL, "unloading");
    }
}

static FRAME void make_failing_call(void) {
    CALL(clRetainContext, NULL); // [shared]
    asm volatile("");
}

// The child takes a stack that its parent has taken, and one of its own.
static void forked(char **args) {
    first_platform();
    for (volatile int turn = 0; turn < 2; turn++) {
        pid_t child = turn ? fork() : -1;
        make_failing_call();
        if (child == 0) {
            CALL(clRetainContext, NULL); // [child]
            _exit(0);
        }
    }
    wait(NULL);
}

#ifdef PYTHON_VERSION
// Passes for a CPython of that version.
const unsigned long Py_Version = PYTHON_VERSION;
void *PyGILState_GetThisThreadState(void) { return (void *)8; }
#endif

SCENARIOS(SCENARIO(kinds), SCENARIO(deep), SCENARIO(plugins), SCENARIO(forked))
