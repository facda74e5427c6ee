/* Preloaded into a process, this holds CLOCK_MONOTONIC back by the nanoseconds in the file that
 * SLEPT_FILE names, as a machine's sleep does. Other clocks run on. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static const volatile int64_t *slept;

__attribute__((constructor)) static void start(void) {
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    int file = open(getenv("SLEPT_FILE"), O_RDONLY);
    slept = mmap(NULL, sizeof *slept, PROT_READ, MAP_SHARED, file, 0);
    if (slept == MAP_FAILED) abort();
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock != CLOCK_MONOTONIC) return real_clock_gettime(clock, time);
    int64_t lost;
    /* The process may be stopped between any two of these reads. */
    do {
        lost = *slept;
        real_clock_gettime(clock, time);
    } while (lost != *slept);
    int64_t now = (int64_t)time->tv_sec * SECOND + time->tv_nsec - lost;
    *time = (struct timespec){.tv_sec = now / SECOND, .tv_nsec = now % SECOND};
    return 0;
}
