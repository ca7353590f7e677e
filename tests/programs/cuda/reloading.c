// Opens the driver in the argument and closes it, as a probe for GPUs does, and then uses it at another place.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#define DRIVER(function) ((__typeof__(function) *)dlsym(driver, #function))

int main(int argc, char **argv) {
    Dl_info first;
    void *driver = dlopen(argv[1], RTLD_NOW);
    if (!dladdr(dlsym(driver, "stand_in_notify"), &first) || dlclose(driver)) return 1;
    if (mmap(first.dli_fbase, 4 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != first.dli_fbase) return 2;
    driver = dlopen(argv[1], RTLD_NOW);
    return DRIVER(cuInit)(0) || DRIVER(cuLaunchKernel)((CUfunction) "tick", 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) || DRIVER(cuCtxSynchronize)();
}
