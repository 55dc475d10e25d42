/* Preloaded. Appends to the file $DISK_JOURNAL each change below the folder $DISK, and each sync. disk.py replays it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Returns the journal, locked, if the name or else the descriptor lies on the disk. `path` gets its whole path. */
static int begin(int descriptor, const char *name, char *path) {
    const char *disk = getenv("DISK"), *journal = getenv("DISK_JOURNAL");
    if (!disk || !journal) return -1;
    int before = errno, found = -1;
    char link[32] = "/proc/self/cwd", folder[PATH_MAX] = {0};
    if (descriptor != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (!name || name[0] != '/') readlink(link, folder, sizeof folder - 1);
    snprintf(path, 2 * PATH_MAX, "%s%s%s", folder, name && name[0] != '/' ? "/" : "", name ? name : "");
    size_t length = strlen(disk);
    if (!strncmp(path, disk, length) && (path[length] == '/' || !path[length])) {
        found = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (found < 0) abort();
        while (flock(found, LOCK_EX)) {}
    }
    errno = before;
    return found;
}

/* Notes a call that has succeeded, and lets the next one go on. */
static long end(int journal, long result, char kind, int descriptor, long offset, const void *data, long size) {
    if (journal < 0) return result;
    int before = errno;
    struct stat status = {0};
    fstat(descriptor, &status);
    long head[] = {kind, status.st_ino, offset, size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)data, size}};
    if (result >= 0 && kind) syscall(SYS_writev, journal, parts, 2);
    flock(journal, LOCK_UN); /* a fork may hold it too */
    close(journal);
    errno = before;
    return result;
}

#define BEGIN(descriptor, name) \
    char path[2 * PATH_MAX];    \
    int journal = begin(descriptor, name, path)
#define NAMED(result, kind) end(journal, result, kind, -1, 0, path, journal < 0 ? 0 : strlen(path))

static int opened(int folder, const char *name, int flags, va_list rest) {
    int mode = va_arg(rest, int);
    if (!(flags & (O_CREAT | O_TRUNC)) && (flags & O_TMPFILE) != O_TMPFILE) return syscall(SYS_openat, folder, name, flags);
    BEGIN(folder, name);
    int is_new = journal >= 0 && access(path, F_OK), descriptor = syscall(SYS_openat, folder, name, flags, mode);
    if (is_new) return end(journal, descriptor, 'C', descriptor, 0, path, strlen(path));
    char kind = (flags & O_TMPFILE) == O_TMPFILE ? 'C' : flags & O_TRUNC ? 'T' : 0;
    return end(journal, descriptor, kind, descriptor, 0, "", 0);
}

#define OPEN(function, folder, ...)                 \
    int function(__VA_ARGS__, int flags, ...) {     \
        va_list rest;                               \
        va_start(rest, flags);                      \
        return opened(folder, name, flags, rest);   \
    }
OPEN(open, AT_FDCWD, const char *name)
OPEN(open64, AT_FDCWD, const char *name)
OPEN(openat64, folder, int folder, const char *name)

ssize_t write(int descriptor, const void *data, size_t size) {
    BEGIN(descriptor, NULL);
    long done = syscall(SYS_write, descriptor, data, size);
    return journal < 0 ? done : end(journal, done, 'W', descriptor, lseek(descriptor, 0, SEEK_CUR) - done, data, done);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    BEGIN(descriptor, NULL);
    long done = syscall(SYS_pwrite64, descriptor, data, size, offset);
    return end(journal, done, 'W', descriptor, offset, data, done);
}

int ftruncate64(int descriptor, off64_t size) {
    BEGIN(descriptor, NULL);
    return end(journal, syscall(SYS_ftruncate, descriptor, size), 'T', descriptor, size, "", 0);
}

int ftruncate(int descriptor, off_t size) { return ftruncate64(descriptor, size); }

/* Sentinel only punches holes with it. */
int fallocate64(int descriptor, int mode, off64_t offset, off64_t size) {
    BEGIN(descriptor, NULL);
    void *zeros = calloc(1, size);
    int result = end(journal, syscall(SYS_fallocate, descriptor, mode, offset, size), 'W', descriptor, offset, zeros, size);
    free(zeros);
    return result;
}

int fsync(int descriptor) {
    BEGIN(descriptor, NULL);
    if (journal < 0) return syscall(SYS_fsync, descriptor);
    return end(journal, 0, 'S', descriptor, 0, path, strlen(path));
}

int fdatasync(int descriptor) { return fsync(descriptor); }

int mkdir(const char *name, mode_t mode) {
    BEGIN(AT_FDCWD, name);
    return NAMED(syscall(SYS_mkdirat, AT_FDCWD, name, mode), 'D');
}

int unlinkat(int folder, const char *name, int flags) {
    BEGIN(folder, name);
    return NAMED(syscall(SYS_unlinkat, folder, name, flags), 'U');
}

int unlink(const char *name) { return unlinkat(AT_FDCWD, name, 0); }

int rmdir(const char *name) { return unlinkat(AT_FDCWD, name, AT_REMOVEDIR); }

int rename(const char *name, const char *target) {
    BEGIN(AT_FDCWD, name);
    if (journal >= 0) strcat(strcat(path, "\n"), target);
    return NAMED(renameat(AT_FDCWD, name, AT_FDCWD, target), 'R');
}
