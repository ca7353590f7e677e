// Lets a program replace entries of PoCL's dispatch table, which lies below the loader and so below
// any tracer.
#pragma once

#include "common.h"

#include <CL/cl_icd.h>

static cl_icd_dispatch real;

static cl_icd_dispatch *driver(void) {
    cl_icd_dispatch *table = *(cl_icd_dispatch **)first_platform();
    uintptr_t start = (uintptr_t)table & -(uintptr_t)getpagesize();
    size_t length = (uintptr_t)(table + 1) - start;
    require(mprotect((void *)start, length, PROT_READ | PROT_WRITE), "unlocking the table");
    real = *table;
    return table;
}
