// An ordinary small program: 100 `add` kernels, 5 `negate` kernels, a write, a read and one
// refused call. It asks for no events and no profiling. With VIA_DLOPEN it does all that once
// through each loader named in its arguments.
#include "common.h"

static void work(void) {
    struct setup s = set_up();
    cl_int items[ITEMS];
    for (int i = 0; i < ITEMS; i++) items[i] = i;
    MUST(clEnqueueWriteBuffer, s.queue, s.buffer, CL_TRUE, 0, BYTES, items, 0, NULL, NULL);
    launch_and_finish(&s, 100);

    SHOW(CALL(clSetKernelArg, s.add, 9, sizeof *items, items));

    cl_kernel negate = negate_kernel(&s, s.buffer);
    launch(s.queue, negate, 5);
    show_sum(&s);

    MUST(clReleaseKernel, negate);
    tear_down(&s);
}

// Lets a test see that the loader it chose is the one that ran.
static void show_whether_mapped(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4352];
    int mapped = 0;
    while (fgets(line, sizeof line, maps)) mapped |= strstr(line, path) != NULL;
    fclose(maps);
    SHOW(mapped);
}

int main(int argc, char **argv) {
#ifdef VIA_DLOPEN
    for (int i = 1; i < argc; i++) {
        loader = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        require(!loader, argv[i]);
        work();
        show_whether_mapped(argv[i]);
        if (getenv("CLOSE_LOADERS")) dlclose(loader);
    }
#else
    work();
    if (argc > 1) show_whether_mapped(argv[1]);
#endif
}
