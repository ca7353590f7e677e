// Stands in for the HSA runtime, and for the GPUs under it.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

_Atomic int stand_in_timed;
static bool started;
static Interception interception;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Work *done;
static size_t count;
static _Atomic size_t unreported;

uint64_t stand_in_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (now.tv_sec + 4321) * 1000000000ull + now.tv_nsec;
}

static uint64_t spin(uint64_t ns) {
    for (uint64_t until = stand_in_now() + ns; stand_in_now() < until;) {}
    return stand_in_now();
}

static void *report(void *unused) {
    for (unsigned seed = 1;;) {
        usleep(getenv("STAND_IN_LATE") ? 150000 : 1000);
        pthread_mutex_lock(&lock);
        Work *batch = done;
        size_t left = count;
        done = NULL, count = 0;
        pthread_mutex_unlock(&lock);
        while (left) {
            Work *work = &batch[rand_r(&seed) % left];
            if (work->report) work->report(work);
            if (interception.completed) interception.completed(work);
            *work = batch[--left];
            unreported--;
        }
        free(batch);
    }
    return unused;
}

void stand_in_run(Work work) {
    if (interception.submitted) interception.submitted(&work);
    bool timed = work.report || memchr(work.timed, true, sizeof work.timed);
    stand_in_timed += timed;
    if (!timed || (work.name && !strcmp(work.name, "endless"))) return;
    uint64_t step = getenv("STAND_IN_QUICK") ? 0 : 20000;
    work.start = spin(step), work.end = spin(step);
    spin(step);
    pthread_mutex_lock(&lock);
    if (!(count & (count - 1))) done = realloc(done, (count ? 2 * count : 1) * sizeof work);
    done[count++] = work, unreported++;
    pthread_mutex_unlock(&lock);
}

void stand_in_wait_for_reports(void) {
    while (unreported) usleep(200);
}

hsa_status_t hsa_init(void) {
    pthread_t thread;
    if (started) return HSA_STATUS_SUCCESS;
    stand_in_register("hsa", &interception);
    started = true;
    pthread_create(&thread, NULL, report, NULL);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
    if (!started) return HSA_STATUS_ERROR_NOT_INITIALIZED;
    *(uint64_t *)value = attribute == HSA_SYSTEM_INFO_TIMESTAMP ? stand_in_now() / 10 : 100000000;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    if (!started) return HSA_STATUS_ERROR_NOT_INITIALIZED;
    for (uint64_t agent = 0; agent < AGENTS; agent++) visit((hsa_agent_t){100 + agent}, data);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t handle, hsa_agent_info_t attribute, void *value) {
    int agent = handle.handle - 100;
    uint32_t *number = value;
    switch ((int)attribute) {
    case HSA_AGENT_INFO_DEVICE: *number = agent < FIRST_GPU ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU; break;
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: *number = NODES[agent]; break;
    case HSA_AMD_AGENT_INFO_DOMAIN: *number = 0xffff; break;
    case HSA_AMD_AGENT_INFO_BDFID: *number = (0x10 + agent) << 8; break;
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: sprintf(value, "Stand-in %c", 'A' + agent - FIRST_GPU); break;
    case HSA_AMD_AGENT_INFO_UUID: sprintf(value, "GPU-%x0123456789abcde", agent); break;
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    return HSA_STATUS_SUCCESS;
}
