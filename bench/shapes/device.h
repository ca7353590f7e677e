// What each runtime's file gives shapes.c. A failed call ends the program.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// How many of each are practical here.
extern const long MOST_KERNELS, MOST_QUEUES, MOST_THREADS;

// Opens a device with `kernels` kernels that do nothing.
void device_open(long kernels);
void *device_queue(void);
void device_launch(void *queue, long kernel);
// Launches `count` kernels and then one that waits for them all, with a list of events if it can.
void device_fan_in(void *queue, int count);
void device_wait(void *queue);
void *device_allocate(long bytes);
void device_free(void *memory);
// Makes a call that the runtime refuses.
void device_refuse(void *queue);

#ifdef __cplusplus
}
#endif
