// What each file in runtimes/ gives the driver. A failed call ends the program.
#pragma once

#include <stdint.h>

// Opens a device and builds the kernels.
void workload_open(void);

// One thread's own objects.
struct caller;
struct caller *workload_new_caller(void);

// Makes one of the runtime's cheapest calls. `index` picks which, and varies its arguments.
void workload_cheap_call(struct caller *caller, uint64_t index);

// Launches an empty kernel, asking for no event and no profiling.
void workload_launch(void);

// From now on the program takes its own launches' device times, when it waits. That is the least
// that a tracer can ask of the runtime.
enum { MOST_TIMED_IN_FLIGHT = 1000 };
void workload_take_times(void);

// Launches one of 32 kernels with random arguments, and returns how many calls that took.
unsigned workload_mixed_launch(uint64_t (*next_random)(void));

// Waits for all that was launched.
void workload_wait(void);
