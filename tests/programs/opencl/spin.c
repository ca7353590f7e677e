// Runs a kernel whose time is in proportion to the argument, and one that never changes.
#include "common.h"

static const char *const SPINS =
    "uint spin(uint x, int n) { while (n--) x = (x ^ x >> 7) * 2654435761u; return x; }\n"
    "kernel void varied(global uint *x, int n) { *x = spin(*x + 1, n); }\n"
    "kernel void steady(global uint *x, int n) { *x = spin(*x + 2, n); }\n";

int main(int argc, char **argv) {
    require(argc != 2, "reading the kernel's length");
    struct setup s = set_up();
    cl_program program = program_from(s.context, SPINS);
    MUST(clBuildProgram, program, 1, &s.device, NULL, NULL, NULL);
    cl_kernel kernels[] = {MAKE(clCreateKernel, program, "varied"),
                           MAKE(clCreateKernel, program, "steady")};
    cl_int lengths[] = {atoi(argv[1]), 100000};
    for (int k = 0; k < 2; k++) {
        MUST(clSetKernelArg, kernels[k], 0, sizeof s.buffer, &s.buffer);
        MUST(clSetKernelArg, kernels[k], 1, sizeof lengths[k], &lengths[k]);
    }
    size_t one = 1;
    for (int i = 0; i < 600; i++)
        MUST(clEnqueueNDRangeKernel, s.queue, kernels[i % 2], 1, NULL, &one, &one, 0, NULL, NULL);
    MUST(clFinish, s.queue);
}
