// Code under test, for a Rust test to load and capture.

#include "common.h"

static struct setup s;

void prepare(void) { s = set_up(); }

void launch_three(void) { launch(s.queue, s.add, 3); }

void read_and_leak(void) {
    MAKE(clCreateBuffer, s.context, 0, 512, NULL);
    show_sum(&s);
}
