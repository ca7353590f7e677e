// A program that can be linked statically.
#include <stdio.h>

int main(void) {
    puts("hello");
    return 3;
}
