// Asks the kernel which counters it gives, and makes calls that have to move them.
#include "common.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

static int can_count(int type, int config, int in_kernel) {
    struct perf_event_attr counter = {.size = sizeof counter, .type = type, .config = config,
                                      .exclude_kernel = !in_kernel, .exclude_hv = 1};
    return syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0) >= 0;
}

static void available(char **args) {
    printf("page-faults=%d\n", can_count(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 0));
    printf("context-switches=%d\n", can_count(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 1));
    printf("cycles=%d\n", can_count(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 0));
    printf("instructions=%d\n", can_count(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 0));
}

// It runs inside clBuildProgram, on the caller's thread.
static void touch_100_pages_and_sleep(cl_program program, void *unused) {
    for (int i = 0; i < 100; i++)
        *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    usleep(1000);
}

static void work(char **args) {
    struct setup s = set_up();
    cl_program program = program_from(s.context, SOURCE);
    MUST(clBuildProgram, program, 1, &s.device, NULL, touch_100_pages_and_sleep, NULL);
}

SCENARIOS(SCENARIO(available), SCENARIO(work))
