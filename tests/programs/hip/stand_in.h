// What the stand-ins for ROCm's libraries share: a device that does its work inside each call, and
// tells of it later, from another thread and in any order.
#include <stdbool.h>
#include <stdint.h>

enum { FIRST_GPU = 2, AGENTS = 5 };
// The driver's node of each agent. Those before FIRST_GPU are processors.
static const uint32_t NODES[AGENTS] = {0, 1, 2, 3, 7};

typedef struct Work {
    enum { KERNEL, UPLOAD, DOWNLOAD, COPY, FILL, BARRIER } kind;
    const char *name;
    uint32_t grid[3], block[3];
    uint64_t bytes, queue, start, end;
    int agent;
    // For roctracer.
    uint64_t correlation;
    void (*report)(struct Work *);
    // For rocprofiler-sdk, by context.
    bool timed[8];
    uint64_t external[8];
} Work;

// Where rocprofiler-sdk steps in.
typedef struct {
    void (*submitted)(Work *);
    void (*completed)(Work *);
} Interception;

// Neither of the system's clocks.
uint64_t stand_in_now(void);
void stand_in_run(Work work);
void stand_in_wait_for_reports(void);
void stand_in_register(const char *library, Interception *table);
// How many operations a tracing library asked to have timed.
extern _Atomic int stand_in_timed;
