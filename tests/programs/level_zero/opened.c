// Opens the loader, calls it through dlsym and closes it, again and again.

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ze_api.h>

int main(void) {
    for (int round = 0; round < 6; round++) {
        void *loader = dlopen("libze_loader.so.1", RTLD_NOW);
        __typeof__(zeInit) *init = dlsym(loader, "zeInit");
        printf("status=%#x\n", init(0));
        dlclose(loader);
        // So that it comes back at another address.
        mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
}
