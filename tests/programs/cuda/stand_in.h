// What passes between the stand-ins for NVIDIA's driver and CUPTI. They are no substitute for a
// GPU: they let a machine without one test the agent against the layouts in NVIDIA's own headers.
#include <cuda.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

// A kernel's handle is its name.
struct work {
    CUpti_ActivityKind kind;
    const char *name;
    unsigned correlation, sizes[6];
    size_t bytes;
    uint64_t node;
};

struct tool {
    void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    void (*executed)(const struct work *work);
    // What is switched on, as the bits below.
    int (*switched_on)(void);
};

enum { DRIVER_CALLBACKS = 1, RUNTIME_CALLBACKS = 2, RECORDS = 4 };

// Their header is in a package of its own.
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

extern struct tool *stand_in_tool;

// Tells the tool of a call's entry or exit.
void stand_in_notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, int is_exit, void *params, const char *kernel);
