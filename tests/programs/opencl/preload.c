// A user's own LD_PRELOAD library: it announces each clFinish on standard output.
#include "common.h"

cl_int clFinish(cl_command_queue queue) {
    cl_int (*next)(cl_command_queue) = dlsym(RTLD_NEXT, "clFinish");
    puts("the preloaded library saw clFinish");
    return next(queue);
}
