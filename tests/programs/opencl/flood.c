// Runs 10 kernels, waits for the test, makes argv[1] calls of clSetKernelArg with values that do
// not compress, and runs 10 more kernels.
#include "common.h"

int main(int argc, char **argv) {
    struct setup s = set_up();
    launch_and_finish(&s, 10);
    wait_for_test();
    for (long left = atol(argv[1]); left > 0; left--) {
        cl_int value = random();
        MUST(clSetKernelArg, s.add, 1, sizeof value, &value);
    }
    launch_and_finish(&s, 10);
    puts("done");
}
