/* Preloaded into a process, this keeps a copy of each file as it was at its last sync, in the folder
 * that SYNCED_FOLDER names. A copy is named after the file's inode, which a rename keeps. A hard link
 * beside it keeps a later file from getting that inode. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

int fsync(int file) {
    struct stat about;
    if (fstat(file, &about)) return -1;
    if (!S_ISREG(about.st_mode) || about.st_nlink == 0) return 0;

    const char *folder = getenv("SYNCED_FOLDER");
    char own[64], unfinished[PATH_MAX], finished[PATH_MAX], pin[PATH_MAX];
    snprintf(own, sizeof own, "/proc/self/fd/%d", file);
    snprintf(unfinished, sizeof unfinished, "%s/unfinished-%d", folder, gettid());
    snprintf(finished, sizeof finished, "%s/%lu", folder, about.st_ino);
    snprintf(pin, sizeof pin, "%s/%lu.pin", folder, about.st_ino);
    if (linkat(AT_FDCWD, own, AT_FDCWD, pin, AT_SYMLINK_FOLLOW) && errno != EEXIST) abort();

    /* Closing a second descriptor would drop SQLite's locks, but its own can be read. */
    int from = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(own, O_RDONLY) : file;
    int to = open(unfinished, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    off_t offset = 0;
    ssize_t copied;
    do copied = sendfile(to, from, &offset, 1 << 30);
    while (copied > 0);
    if (copied < 0 || close(to) || rename(unfinished, finished)) abort();
    if (from != file) close(from);
    return 0;
}

int fdatasync(int file) { return fsync(file); }
