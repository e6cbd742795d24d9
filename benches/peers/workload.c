/* The command under each wrapper.
 *   workload outlive    prints the time, sleeps for 20 ms, and prints the time again
 *   workload nap        sleeps for a tenth of a second
 *   workload stamp      prints the time, waits until its input ends, and prints the time again
 *   workload lines N    prints N MiB of 100-byte lines, then waits until its input ends */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void stamp(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long nanoseconds = now.tv_sec * 1000000000LL + now.tv_nsec;
    if (write(1, &nanoseconds, sizeof nanoseconds) < 0) exit(1);
}

static void await_end_of_input(void) {
    char byte;
    while (read(0, &byte, 1) > 0) {}
}

static void lines(long long bytes) {
    static char block[655 * 100];
    for (size_t at = 0; at < sizeof block; at++) block[at] = at % 100 == 99 ? '\n' : 'x';
    for (; bytes > 0; bytes -= sizeof block)
        if (write(1, block, sizeof block) != sizeof block) exit(1);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "nap") == 0) {
        usleep(100000);
    } else if (argc == 2 && strcmp(argv[1], "outlive") == 0) {
        stamp();
        usleep(20000);
        stamp();
    } else if (argc == 2) {
        stamp();
        await_end_of_input();
        stamp();
    } else if (argc == 3) {
        lines(atoll(argv[2]) << 20);
        await_end_of_input();
    }
    return 0;
}
