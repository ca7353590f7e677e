// ROCTX ranges around OpenCL kernels. With an argument, it loads that library itself.
#include "common.h"

__attribute__((weak)) void roctxMarkA(const char *);
__attribute__((weak)) int roctxRangePushA(const char *);
__attribute__((weak)) int roctxRangePop(void);
__attribute__((weak)) uint64_t roctxRangeStartA(const char *);
__attribute__((weak)) void roctxRangeStop(uint64_t);

#define ROCTX(function) (library ? (__typeof__(function) *)dlsym(library, #function) : function)

int main(int argc, char **argv) {
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    struct setup s = set_up();
    uint64_t id = ROCTX(roctxRangeStartA)("run");
    SHOW(id);
    SHOW(ROCTX(roctxRangePushA)("outer"));
    SHOW(ROCTX(roctxRangePushA)("inner"));
    launch_and_finish(&s, 2);
    SHOW(ROCTX(roctxRangePop)());
    ROCTX(roctxMarkA)("moment");
    SHOW(ROCTX(roctxRangePop)());
    ROCTX(roctxRangeStop)(id);
    launch_and_finish(&s, 1);
}
