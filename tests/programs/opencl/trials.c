// Programs that are hard on a tracer. They only ask questions, so they start quickly.
#include "common.h"

static cl_platform_id platform;

static void ask(long times) {
    size_t size;
    while (times--) MUST(clGetPlatformInfo, platform, CL_PLATFORM_NAME, 0, NULL, &size);
}

// Calls until it is killed, and counts the calls that have returned in the file args[0].
static void count_until_killed(char **args) {
    int file = open(args[0], O_RDWR | O_CREAT, 0600);
    require(ftruncate(file, sizeof(long)), "making the count");
    volatile long *count = mmap(NULL, sizeof *count, PROT_WRITE, MAP_SHARED, file, 0);
    platform = first_platform();
    wait_for_test();
    for (int is_gentle = !strcmp(args[1], "gently");; ++*count) {
        ask(1);
        if (is_gentle && *count % 500 == 0) usleep(100);
    }
}

static void *ask_often(void *times) { return ask((long)times), NULL; }

// args[0] threads make args[1] calls each.
static void busy_threads(char **args) {
    pthread_t threads[atoi(args[0])];
    platform = first_platform();
    for (size_t i = 0; i < LENGTH(threads); i++)
        require(pthread_create(&threads[i], NULL, ask_often, (void *)atol(args[1])), "thread");
    for (size_t i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
    puts("done");
}

// As a daemon does. Its own files then get the same numbers, and must stay its own.
static void close_everything(char **args) {
    platform = first_platform();
    ask(1000);
    for (int fd = 3; fd < 4096; fd++) close(fd);
    int own = open("own", O_RDWR | O_CREAT, 0600);
    for (int fd = 4; fd < 64; fd++) dup2(own, fd);
    busy_threads((char *[]){"1", "100000"});
    ask(100000);
    SHOW(own);
    SHOW(lseek(own, 0, SEEK_END));
}

// It leaves its session, and then makes far more calls than a ring holds, also in new threads.
static void become_a_daemon(char **args) {
    int has_called[2];
    char nothing;
    platform = first_platform();
    ask(10);
    require(pipe(has_called), "pipe");
    if (fork()) close(has_called[1]), exit(read(has_called[0], &nothing, 1));
    if (setsid(), fork()) _exit(0);
    ask(20);
    close(has_called[1]);
    wait_for_test();
    ask(1000000);
    busy_threads((char *[]){"2", "100000"});
}

static atomic_long calls;
static atomic_int has_forked;

static void *ask_until_forked(void *unused) {
    for (; !has_forked; usleep(50)) ask(50), calls += 50;
    return NULL;
}

static void *come_and_go(void *unused) {
    for (pthread_t thread; !has_forked; calls++) {
        require(pthread_create(&thread, NULL, ask_often, (void *)1), "thread");
        pthread_join(thread, NULL);
        usleep(200);
    }
    return NULL;
}

static void fork_amid_calls(char **args) {
    pthread_t threads[3];
    platform = first_platform();
    for (size_t i = 0; i < LENGTH(threads); i++)
        require(pthread_create(&threads[i], NULL, i ? ask_until_forked : come_and_go, NULL), "thread");
    for (int i = 0, status; i < 50; i++, calls += 10) {
        if (fork() == 0) ask(10), _exit(0);
        require(wait(&status) < 0 || status, "a child");
    }
    has_forked = 1;
    for (size_t i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
    SHOW(calls);
}

static void report(int signal) {
    char line[] = "\nsignal=00\n";
    line[8] += signal / 10, line[9] += signal % 10;
    if (write(1, line, sizeof line - 1) < 0) abort();
}

// Reports each signal, and echoes its input until that ends.
static void listen_and_echo(char **args) {
    const int signals[] = {SIGINT, SIGUSR1, SIGUSR2, SIGTERM, SIGALRM};
    for (size_t i = 0; i < LENGTH(signals); i++) signal(signals[i], report);
    if (args[0]) require(setpgid(0, 0), "leaving the group");
    platform = first_platform();
    SHOW(getpid());
    SHOW(tcgetpgrp(0) == getpgrp());
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin) && strcmp(line, "quit\n"); ask(1))
        printf("heard %s", line);
}

SCENARIOS(SCENARIO(count_until_killed), SCENARIO(busy_threads), SCENARIO(close_everything),
          SCENARIO(become_a_daemon), SCENARIO(fork_amid_calls), SCENARIO(listen_and_echo))
