// Stands in for rocprofiler-register, which hands each runtime to rocprofiler-sdk if it finds a
// tool, and aborts the program if it then finds no rocprofiler-sdk.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "stand_in.h"

void stand_in_register(const char *library, Interception *table) {
    if (!dlsym(RTLD_DEFAULT, "rocprofiler_configure") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD")) return;
    const char *entry = "rocprofiler_set_api_table";
    int (*hand_over)(const char *, uint64_t, uint64_t, void **, uint64_t) = dlsym(RTLD_DEFAULT, entry);
    if (!hand_over) hand_over = dlsym(dlopen("librocprofiler-sdk.so.1", RTLD_LAZY | RTLD_GLOBAL), entry);
    if (!hand_over) abort();
    hand_over(library, 0, 0, (void **)&table, 1);
}
