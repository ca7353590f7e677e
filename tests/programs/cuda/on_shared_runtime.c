// Launches through the shared runtime, and says how often. With an argument, it first goes on
// until CUPTI is switched off.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <unistd.h>

#include "stand_in.h"

static int launches;

static void launch(void) { launches += cudaLaunchKernel("tick", (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL) == cudaSuccess; }

int main(int argc, char **argv) {
    cuInit(0);
    while (argc > 1 && stand_in_tool->switched_on()) launch(), usleep(2000);
    for (int i = 0; i < 10; i++) launch();
    printf("%d\n", launches);
}
