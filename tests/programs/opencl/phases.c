// Launches a kernel every millisecond for argv[1] milliseconds or more, and then releases all.
#include "common.h"

int main(int argc, char **argv) {
    struct setup s = set_up();
    for (int left = atoi(argv[1]); left > 0; left--) {
        launch_and_finish(&s, 1);
        usleep(1000);
    }
    tear_down(&s);
    puts("done");
}
