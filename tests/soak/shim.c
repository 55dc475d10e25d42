/* Preloaded into a daemon. Files in the folder $FAULTS switch its faults on: `fsync`, and `clock` with an offset. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A switch is a link, which is read without a descriptor. */
static long setting(const char *name) {
    char path[PATH_MAX], value[32] = {0};
    int before = errno;
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
    long found = readlink(path, value, sizeof value - 1) > 0 ? atol(value) : 0;
    errno = before;
    return found;
}

int fsync(int descriptor) { return setting("fsync") ? (errno = EIO, -1) : syscall(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return setting("fsync") ? (errno = EIO, -1) : syscall(SYS_fdatasync, descriptor); }

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME) time->tv_sec += setting("clock");
    return result;
}
