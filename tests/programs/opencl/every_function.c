// Calls each function named in its arguments with nothing but zeros, which the loader refuses.
#include "common.h"

int main(int argc, char **argv) {
    first_platform();
    for (int i = 1; i < argc; i++) {
        any_function function = dlsym(RTLD_DEFAULT, argv[i]);
        require(!function, argv[i]);
        tally(argv[i]);
        function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    }
}
