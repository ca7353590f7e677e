/* Prints stacks from known call chains. The first argument names the scenario. */
#define _GNU_SOURCE
#include <alloca.h>
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "probe.h"

typedef void (*Callback)(void);
static char **arguments;
static volatile int unknown = 100;
static void *volatile escape;

FRAME void leaf(void) {
    errno = EDOM;
    assert(probe_take(FULL) >= 0 && errno == EDOM);
    probe_print(FULL);
}
FRAME void site(void) { probe_print(SITE); }

/* One frame of each shape that a compiler makes. */
FRAME void large(Callback next) {
    char space[70000];
    escape = space;
    next();
}
FRAME void dynamic(Callback next) {
    escape = alloca(unknown);
    large(next);
}
FRAME void realigned(Callback next) {
    _Alignas(128) char space[128];
    escape = space;
    escape = alloca(unknown);
    dynamic(next);
}
FRAME void shapes(void) { realigned(leaf); }

/* Both stacks from one place, so that they differ in the first frame alone. */
FRAME int compare(const void *a, const void *b) {
    void *truth[64];
    int count = backtrace(truth, 64);
    probe_print(FULL);
    printf("[");
    for (int i = 1; i < count; i++) printf("%s%lu", i > 1 ? "," : "", (unsigned long)truth[i]);
    printf("]\n");
    return 0;
}
FRAME void sort(void) { qsort((int[]){1, 2}, 2, sizeof(int), compare); }
FRAME void glibc(void) { realigned(sort); }

FRAME void *thread_main(void *unused) {
    shapes();
    return NULL;
}
FRAME void thread(void) {
    pthread_t id;
    pthread_create(&id, NULL, thread_main, NULL);
    pthread_join(id, NULL);
}

FRAME void recurse(int depth, Callback next) { depth ? recurse(depth - 1, next) : next(); }
FRAME void deep(void) { recurse(1000, leaf), recurse(1000, site); }

FRAME void repeat(void) {
    for (volatile int i = 0; i < 3; i++) {
        leaf();
        dynamic(leaf);
        probe_libraries_changed();
    }
}

/* Twins put the same wrapper at the same depth, so that only outer frames tell them apart. */
FRAME void wrapper(void) { site(); }
FRAME void left(Callback next) { next(); }
FRAME void right(Callback next) { next(); }
FRAME void two(Callback next) { left(next); }
FRAME void padded(Callback next, int bytes) {
    escape = alloca(bytes);
    next();
}
FRAME void sites(void) {
    for (volatile int i = 0; i < 40; i++) {
        left(wrapper);
        right(wrapper);
        two(wrapper);
        padded(wrapper, 16 * (i % 5));
        realigned(wrapper);
    }
}

FRAME void refuse(void) {
    for (volatile int room = 0; room < 3; room++) {
        probe_set_room(room == 2 ? -1 : room);
        probe_print(FULL);
    }
}

FRAME void handler(int signal) { leaf(); }
FRAME void interrupted(void) { raise(SIGUSR1); }
FRAME void signals(void) {
    stack_t other = {.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
    sigaltstack(&other, NULL);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
        interrupted();
    }
}

/* Runs on a stack with an unreadable page at each end. */
static void on_fiber(Callback function) {
    enum { SIZE = 1 << 18, PAGE = 4096 };
    char *stack = mmap(NULL, SIZE + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + PAGE, SIZE, PROT_READ | PROT_WRITE);
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack + PAGE, .ss_size = SIZE};
    fiber.uc_link = &back;
    makecontext(&fiber, function, 0);
    swapcontext(&back, &fiber);
}
FRAME void fiber(void) { on_fiber(shapes); }

/* Functions with no unwind entry, or one that lies. Each calls its first argument with the second
 * in rbp. */
#define CALLER(name, before, rule, after)                                                      \
    void name(Callback, unsigned long);                                                        \
    __asm__(".text\n.type " #name ",@function\n" #name ":\n" before "\npush %rbp\n" rule "\n"   \
            "mov %rsi, %rbp\ncall *%rdi\npop %rbp\nret\n" after "\n.size " #name ", .-" #name);
#define LIAR(name, rule) CALLER(name, ".cfi_startproc", rule, ".cfi_endproc")
CALLER(no_entry, "", "", "")
LIAR(too_far, ".cfi_def_cfa_offset 0x7ffffff0")
LIAR(in_place, ".cfi_def_cfa_offset 0")
LIAR(wild_base, ".cfi_def_cfa %rbp, 16")
LIAR(false_signal, ".cfi_signal_frame")
LIAR(gibberish, ".cfi_escape 0x0f, 3, 0xff, 0xff, 0xff")

FRAME void lies(void) {
    void (*liars[])(Callback, unsigned long) = {no_entry,  too_far,      in_place,
                                                wild_base, false_signal, gibberish};
    unsigned long bases[] = {0, 0x7ffffffff000, 1ul << 63, -24ul};
    for (int i = 0; i < 24; i++) liars[i / 4](leaf, bases[i % 4]);
}
FRAME void lies_on_fiber(void) { on_fiber(lies); }

FRAME void jit(void) {
    /* push rbp; call rdi; pop rbp; ret */
    static const char code[] = {0x55, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(Callback))page)(leaf);
}

/* Calls through each library in turn, and unloads it. */
FRAME void through(Callback next) {
    for (char **path = arguments + 2; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        assert(library);
        probe_libraries_changed();
        ((void (*)(Callback))dlsym(library, "library_call"))(next);
        dlclose(library);
    }
}
FRAME void libraries(void) { through(leaf); }
FRAME void library_sites(void) { through(site); }

FRAME void *race_main(void *ids) {
    for (int i = 0; i < 2000; i++) {
        probe_libraries_changed();
        ((int *)ids)[i] = probe_take(FULL);
    }
    return NULL;
}
FRAME void race(void) {
    static int ids[4][2000];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, race_main, ids[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 8000; i++) printf("%d\n", ids[i / 2000][i % 2000]);
}

FRAME void *fork_main(void *unused) {
    int status;
    if (fork() == 0) shapes(), _exit(0);
    assert(wait(&status) > 0 && status == 0);
    return NULL;
}
FRAME void forked(void) {
    pthread_t id;
    pthread_create(&id, NULL, fork_main, NULL);
    pthread_join(id, NULL);
}

static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};
static struct sock_fprog only_write_and_exit = {sizeof rules / sizeof *rules, rules};

/* From the second round on, any system call but a write or an exit kills the program. */
FRAME void both(void) { assert(probe_take(SITE) >= 0 && probe_take(FULL) >= 0); }
FRAME void quiet(void) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (volatile int i = 0; i < 100; i++) {
        dynamic(both);
        if (i == 0) assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &only_write_and_exit) == 0);
    }
    _exit(write(1, "true\n", 5) != 5);
}

FRAME void note(void) { site(), printf("\"%s\"\n", probe_note()); }

#ifdef PYTHON_VERSION
/* Passes for CPython. Its thread state is all pointers to nowhere. */
const unsigned long Py_Version = PYTHON_VERSION;
char PyCode_Type;
int Py_IsFinalizing(void) { return 0; }
void *PyGILState_GetThisThreadState(void) {
    static char state[256];
    return memset(state, 0x55, sizeof state);
}
#endif

int main(int count, char **values) {
    arguments = values;
    ((Callback)dlsym(RTLD_DEFAULT, values[1]))();
}
