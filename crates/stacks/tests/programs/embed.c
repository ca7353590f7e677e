/* Loads Python privately after the first stack was taken, and then runs the second argument. */
#include <assert.h>
#include <dlfcn.h>

#include "probe.h"

int main(int count, char **arguments) {
    probe_print(SITE);
    void *python = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    assert(python);
    probe_libraries_changed();
    probe_print(SITE);
    /* Its extension modules need it in the global scope. */
    dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    assert(((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(arguments[2]) == 0);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    dlclose(python);
    probe_print(SITE);
}
