/* A library that calls back. NAME and SIZE give it a function name and a frame size. */
#include "probe.h"

static FRAME void NAME(void (*callback)(void)) {
    volatile char space[SIZE];
    space[0] = 0;
    callback();
}

void library_call(void (*callback)(void)) { NAME(callback); }
