// An empty prologue and epilogue on FUNCTIONS.

#include <acceltrace_subscriber.h>

static void nothing(acceltrace_call *call, acceltrace_data *data, void *context) {
    (void)call, (void)data, (void)context;
}

ACCELTRACE_SUBSCRIBER(host) {
    host->subscribe(&(acceltrace_subscription){
        .functions = FUNCTIONS, .prologue = nothing, .epilogue = nothing});
}
