// A stand-in for AMD's libroctx64, of which there is no binary package. It has the same functions,
// and answers as they do: with the depth, or with a new id.
#include <stdint.h>

static __thread int depth;
static uint64_t started;

void roctxMarkA(const char *message) {}
int roctxRangePushA(const char *message) { return depth++; }
int roctxRangePop(void) { return depth ? --depth : -1; }
uint64_t roctxRangeStartA(const char *message) { return ++started; }
void roctxRangeStop(uint64_t id) {}
