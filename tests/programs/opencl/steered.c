// Does what each line of its input says, and answers with the line's number.
#include "common.h"

static void hang(const struct setup *s, cl_kernel negate) {
    cl_event gate = MAKE(clCreateUserEvent, s->context);
    for (int i = 0; i < 3; i++) launch_after(s->queue, negate, &gate, NULL);
    SHOW_ADDRESS(s->queue);
    MUST(clFinish, s->queue);  // [hang]
}

// The values count up, so that a trace shows which of the calls it has.
static void flood(const struct setup *s, long calls) {
    static cl_int next;
    for (; calls > 0; calls--, next++) MUST(clSetKernelArg, s->add, 1, sizeof next, &next);
}

int main(void) {
    struct setup s = set_up();
    cl_kernel negate = negate_kernel(&s, s.buffer);
    SHOW(getpid());
    puts("ready");
    char line[64];
    for (long number = 1, count; fgets(line, sizeof line, stdin); number++) {
        if (sscanf(line, "add %ld", &count) == 1) launch(s.queue, s.add, count);
        if (sscanf(line, "negate %ld", &count) == 1) launch(s.queue, negate, count);
        if (sscanf(line, "flood %ld", &count) == 1) flood(&s, count);
        if (!strcmp(line, "hang\n")) hang(&s, negate);
        if (!strcmp(line, "release\n")) MUST(clReleaseKernel, negate), tear_down(&s);
        else MUST(clFinish, s.queue);
        printf("%ld\n", number);
    }
}
