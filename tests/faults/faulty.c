// A disk that fails. It is preloaded into the real binary, and acts on the files under the current
// folder.
//
// FAULT="KIND N" strikes at the Nth call that the kind applies to. Nothing is really synced.
// Instead the folder SHADOW gets, under the inode's number, a copy of each file or a list of each
// folder as it was synced, so that a test can tell what a power cut would have left.

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum call { WRITE = 'w', SYNC = 's', RENAME = 'r', CREATE = 'c', OTHER = 'u' };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static char root[PATH_MAX], kind[16];
static long calls_left;
static int shadow;

__attribute__((constructor)) static void start(void) {
  const char *fault = getenv("FAULT"), *folder = getenv("SHADOW");
  char *space = fault ? strchr(fault, ' ') : NULL;
  if (!space || !folder || !getcwd(root, sizeof root)) {
    abort();
  }
  snprintf(kind, sizeof kind, "%.*s", (int)(space - fault), fault);
  calls_left = strtol(space, NULL, 10);
  shadow = open(folder, O_DIRECTORY | O_CLOEXEC);
}

static bool is(const char *name) { return strcmp(kind, name) == 0; }

// The part of `path` below the root, or NULL if it is elsewhere.
static const char *inside(const char *path) {
  size_t length = strlen(root);
  if (path[0] != '/') {
    return path;
  }
  return strncmp(path, root, length) == 0 ? path + length + (path[length] == '/') : NULL;
}

static const char *path_of(int file, char path[PATH_MAX]) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  ssize_t length = readlink(link, path, PATH_MAX - 1);
  path[length > 0 ? length : 0] = '\0';
  return path[0] == '/' ? inside(path) : NULL;
}

static void note(const char *name, char letter) {
  int file = openat(shadow, name, O_WRONLY | O_CREAT | O_APPEND, 0600);
  syscall(SYS_write, file, &letter, 1);
  close(file);
}

// Whether the fault makes this call fail, in which case errno is set.
static bool fails(enum call call, const char *path) {
  if (!path) {
    return false;
  }
  bool is_output = strncmp(path, "out", 3) == 0;
  bool applies = is("write")    ? call == WRITE
                 : is("sync")   ? call == SYNC
                 : is("rename") ? call == RENAME
                                : true;
  pthread_mutex_lock(&turn);
  note("calls", (char)call);
  calls_left -= applies;
  bool is_now = applies && calls_left == 0, has_begun = calls_left <= 0;
  int error = is_now && (is("write") || is("sync") || is("rename"))          ? EIO
              : has_begun && is("full") && (call == WRITE || call == CREATE) ? ENOSPC
              : has_begun && is("readonly") && is_output && call != SYNC     ? EROFS
                                                                             : 0;
  if (error || (is_now && (is("kill") || is("slow")))) {
    note("struck", '!');
  }
  if (is_now && (is("kill") || is("slow"))) {
    kill(getpid(), is("kill") ? SIGKILL : SIGTERM);
  }
  pthread_mutex_unlock(&turn);
  if (is("slow") && is_output && calls_left < 20) {
    usleep(500);
  }
  errno = error ? error : errno;
  return error != 0;
}

// A second name keeps the inode, so that its number is never given to another.
static void hold(int folder, const char *name, ino_t inode) {
  char held[40];
  snprintf(held, sizeof held, "%ju.held", (uintmax_t)inode);
  linkat(folder, name, shadow, held, AT_SYMLINK_FOLLOW);
}

static void list(int folder, int copy) {
  DIR *entries = fdopendir(folder);
  for (struct dirent *entry; entries && (entry = readdir(entries));) {
    dprintf(copy, "%ju %s\n", (uintmax_t)entry->d_ino, entry->d_name);
    hold(folder, entry->d_name, entry->d_ino);
  }
  if (entries) {
    closedir(entries);
  }
}

static void remember(int file) {
  char link[32], name[32];
  struct stat about;
  fstat(file, &about);
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  snprintf(name, sizeof name, "%ju", (uintmax_t)about.st_ino);
  int copy = openat(shadow, "draft", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (S_ISDIR(about.st_mode)) {
    list(open(link, O_DIRECTORY), copy);
  } else {
    // Closing a second descriptor would drop SQLite's locks, so one that can read is used as it is.
    bool can_read = (fcntl(file, F_GETFL) & O_ACCMODE) != O_WRONLY;
    int original = can_read ? file : open(link, O_RDONLY);
    sendfile(copy, original, &(off_t){0}, about.st_size);
    hold(AT_FDCWD, link, about.st_ino);
    if (!can_read) {
      close(original);
    }
  }
  close(copy);
  renameat(shadow, "draft", shadow, name);
}

int fsync(int file) {
  char buffer[PATH_MAX];
  const char *path = path_of(file, buffer);
  if (fails(SYNC, path)) {
    return -1;
  }
  if (path) {
    pthread_mutex_lock(&turn);
    remember(file);
    pthread_mutex_unlock(&turn);
  }
  return 0;
}

int fdatasync(int file) { return fsync(file); }

// A write that fails has written half.
static ssize_t put(long system_call, int file, const void *bytes, size_t length, off_t offset) {
  char buffer[PATH_MAX];
  if (!fails(WRITE, path_of(file, buffer))) {
    return syscall(system_call, file, bytes, length, offset);
  }
  int error = errno;
  syscall(system_call, file, bytes, length / 2, offset);
  errno = error;
  return -1;
}

ssize_t write(int file, const void *bytes, size_t length) {
  return put(SYS_write, file, bytes, length, 0);
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
  return put(SYS_pwrite64, file, bytes, length, offset);
}

int open64(const char *path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0600;
  va_end(more);
  enum call call = access(path, F_OK) == 0 ? OTHER : CREATE;
  return flags & O_CREAT && fails(call, inside(path)) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
  return fails(CREATE, inside(path)) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int rename(const char *from, const char *to) {
  return fails(RENAME, inside(to)) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
  return fails(OTHER, inside(path)) ? -1 : unlinkat(AT_FDCWD, path, 0);
}
