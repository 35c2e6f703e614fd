#include "prototypes.h"

#include "base/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Functions of one shape share a row. */
static const struct shape {
    const char *result, *names, *parameters;
} SHAPES[] = {
    /* Files. */
    {"int", "open open64", "str, int, mode_t"},
    {"int", "openat openat64", "int, str, int, mode_t"},
    {"int", "creat creat64 mkdir mkfifo chmod", "str, mode_t"},
    {"int", "mkdirat", "int, str, mode_t"},
    {"int", "close fsync fdatasync dup fchdir isatty epoll_create1 raise putchar mlockall", "int"},
    {"int", "dup2 flock listen shutdown kill", "int, int"},
    {"int", "dup3 socket", "int, int, int"},
    {"ssize_t", "read write", "int, ptr, size_t"},
    {"ssize_t", "pread pwrite pread64 pwrite64", "int, ptr, size_t, off_t"},
    {"ssize_t", "readv writev sendmsg recvmsg", "int, ptr, int"},
    {"ssize_t", "preadv pwritev", "int, ptr, int, off_t"},
    {"ssize_t", "sendfile", "int, int, ptr, size_t"},
    {"off_t", "lseek lseek64", "int, off_t, int"},
    {"int", "ftruncate ftruncate64", "int, off_t"},
    {"int", "truncate truncate64", "str, off_t"},
    {"int", "fallocate", "int, int, off_t, off_t"},
    {"int", "posix_fallocate", "int, off_t, off_t"},
    {"int", "posix_fadvise", "int, off_t, off_t, int"},
    {"int", "fcntl fcntl64", "int, int, long"},
    {"int", "ioctl", "int, unsigned long, ptr"},
    {"int", "stat lstat stat64 lstat64 statfs statvfs execv execvp", "str, ptr"},
    {"int", "fstat fstat64 fstatfs clock_gettime getrlimit setrlimit getrusage", "int, ptr"},
    {"int", "fstatat fstatat64", "int, str, ptr, int"},
    {"int", "statx", "int, str, int, unsigned, ptr"},
    {"int", "access memfd_create", "str, int"},
    {"int", "faccessat fchmodat", "int, str, int, int"},
    {"int", "unlink rmdir remove chdir chroot shm_unlink unsetenv putenv system puts mkstemp atoi",
     "str"},
    {"int", "unlinkat", "int, str, int"},
    {"int", "rename link symlink strcmp strcasecmp strcoll", "str, str"},
    {"int", "renameat", "int, str, int, str"},
    {"int", "renameat2 linkat", "int, str, int, str, int"},
    {"int", "chown lchown", "str, uid_t, gid_t"},
    {"int", "fchown", "int, uid_t, gid_t"},
    {"int", "fchmod", "int, mode_t"},
    {"mode_t", "umask", "mode_t"},
    {"int", "symlinkat", "str, int, str"},
    {"int", "utimensat", "int, str, ptr, int"},
    {"ssize_t", "copy_file_range", "int, ptr, int, ptr, size_t, unsigned"},
    {"ssize_t", "readlink", "str, ptr, size_t"},
    {"ssize_t", "readlinkat", "int, str, ptr, size_t"},
    {"str", "realpath", "str, ptr"},
    {"str", "getcwd", "ptr, size_t"},
    {"ptr", "opendir", "str"},
    {"ptr", "fdopendir", "int"},
    {"ptr", "readdir readdir64", "ptr"},
    /* Streams. */
    {"ptr", "fopen fopen64 popen", "str, str"},
    {"ptr", "freopen", "str, str, ptr"},
    {"ptr", "fdopen", "int, str"},
    {"size_t", "fread fwrite", "ptr, size_t, size_t, ptr"},
    {"str", "fgets", "ptr, int, ptr"},
    {"int", "fputs", "str, ptr"},
    {"int", "fputc putc", "int, ptr"},
    {"ssize_t", "getline", "ptr, ptr, ptr"},
    {"int", "fseek fseeko", "ptr, long, int"},
    {"long", "ftell ftello time", "ptr"},
    {"int", "fclose pclose fflush fileno fgetc getc closedir pipe brk shmdt dlclose wait uname",
     "ptr"},
    {"int", "pipe2", "ptr, int"},
    /* Memory. */
    {"ptr", "malloc valloc", "size_t"},
    {"ptr", "calloc aligned_alloc memalign", "size_t, size_t"},
    {"ptr", "realloc", "ptr, size_t"},
    {"ptr", "reallocarray", "ptr, size_t, size_t"},
    {"int", "posix_memalign", "ptr, size_t, size_t"},
    {"void", "free", "ptr"},
    {"ptr", "mmap mmap64", "ptr, size_t, int, int, int, off_t"},
    {"ptr", "mremap", "ptr, size_t, size_t, int, ptr"},
    {"int", "munmap mlock munlock", "ptr, size_t"},
    {"int", "mprotect madvise posix_madvise msync poll", "ptr, size_t, int"},
    {"ptr", "sbrk", "intptr_t"},
    {"int", "shmget", "key_t, size_t, int"},
    {"ptr", "shmat", "int, ptr, int"},
    {"int", "shm_open", "str, int, mode_t"},
    {"ptr", "memcpy memmove", "ptr, ptr, size_t"},
    {"ptr", "memset memchr", "ptr, int, size_t"},
    {"int", "memcmp", "ptr, ptr, size_t"},
    /* Strings and the environment. */
    {"size_t", "strlen", "str"},
    {"int", "strncmp strncasecmp", "str, str, size_t"},
    {"ptr", "strncpy", "ptr, str, size_t"},
    {"str", "strndup", "str, size_t"},
    {"str", "strerror", "int"},
    {"str", "getenv secure_getenv strdup", "str"},
    {"str", "strcpy strcat", "ptr, str"},
    {"str", "strchr strrchr", "str, int"},
    {"str", "strstr", "str, str"},
    {"long", "strtol", "str, ptr, int"},
    {"unsigned long", "strtoul", "str, ptr, int"},
    {"ssize_t", "getrandom", "ptr, size_t, unsigned"},
    {"int", "setenv", "str, str, int"},
    {"str", "setlocale", "int, str"},
    /* Processes, threads and time. */
    {"int", "fork getpid getppid gettid getuid geteuid getgid getegid sched_yield", "void"},
    {"int", "execve", "str, ptr, ptr"},
    {"int", "posix_spawn posix_spawnp", "ptr, str, ptr, ptr, ptr, ptr"},
    {"pid_t", "waitpid", "pid_t, ptr, int"},
    {"pid_t", "wait4", "pid_t, ptr, int, ptr"},
    {"void", "exit _exit", "int"},
    {"void", "abort", "void"},
    {"int", "sigaction sigprocmask accept getsockname getpeername", "int, ptr, ptr"},
    {"ptr", "signal", "int, ptr"},
    {"long", "sysconf", "int"},
    {"int", "pthread_create", "ptr, ptr, ptr, ptr"},
    {"int", "pthread_join", "pthread_t, ptr"},
    {"int", "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock", "ptr"},
    {"int", "pthread_cond_signal pthread_cond_broadcast sem_wait sem_post", "ptr"},
    {"int", "pthread_cond_wait nanosleep gettimeofday", "ptr, ptr"},
    {"int", "sleep usleep alarm", "unsigned"},
    /* Sockets. */
    {"int", "bind connect", "int, ptr, socklen_t"},
    {"int", "socketpair", "int, int, int, ptr"},
    {"int", "accept4", "int, ptr, ptr, int"},
    {"ssize_t", "send recv", "int, ptr, size_t, int"},
    {"ssize_t", "sendto", "int, ptr, size_t, int, ptr, socklen_t"},
    {"ssize_t", "recvfrom", "int, ptr, size_t, int, ptr, ptr"},
    {"int", "setsockopt", "int, int, int, ptr, socklen_t"},
    {"int", "getsockopt", "int, int, int, ptr, ptr"},
    {"int", "getaddrinfo", "str, str, ptr, ptr"},
    {"int", "select", "int, ptr, ptr, ptr, ptr"},
    {"int", "epoll_ctl", "int, int, int, ptr"},
    {"int", "epoll_wait", "int, ptr, int, int"},
};

static bool look_up(const char *name, char signature[MAX_SIGNATURE])
{
    nearest_name best = {0};
    for (const struct shape *shape = SHAPES; shape < SHAPES + sizeof SHAPES / sizeof *SHAPES;
         shape++) {
        char known[64];
        int used;
        for (const char *at = shape->names; sscanf(at, "%63s%n", known, &used) == 1; at += used) {
            parse_nearest(&best, name, known);
            if (strcmp(name, known) != 0)
                continue;
            snprintf(signature, MAX_SIGNATURE, "%s %s(%s)", shape->result, name, shape->parameters);
            return true;
        }
    }
    snprintf(signature, MAX_SIGNATURE,
             "the prototype of %.200s is not known%s%s%s: give it, as in call=int %.200s(int, str)",
             name, *best.name ? " (did you mean " : "", best.name, *best.name ? "?)" : "", name);
    return false;
}

/* The length of a `const char *` at the start of a text, or 0. */
static int string_type_length(const char *text)
{
    int length = 0, pointer = 0, sized = 0;
    if (*text != 'c')
        return 0;
    sscanf(text, "const char *%n", &length);
    sscanf(text, "char const *%n", &length);
    sscanf(text + length, " *%n", &pointer);
    const char *rest = text + length + strcspn(text + length, ",()");
    sscanf(rest, ", size_t%n", &sized);
    return pointer || sized ? 0 : length;
}

bool prototype_complete(const char *typed, char signature[MAX_SIGNATURE])
{
    if (!strpbrk(typed, "( "))
        return look_up(typed, signature);
    if (!memccpy(signature, typed, '\0', MAX_SIGNATURE)) {
        snprintf(signature, MAX_SIGNATURE, "a prototype may have %d characters at most",
                 MAX_SIGNATURE - 1);
        return false;
    }
    /* Padded with spaces, so that an error's column is that of what was typed. */
    for (char *at = signature; *at; at++) {
        int length = at == signature || !(isalnum((unsigned char)at[-1]) || at[-1] == '_')
                         ? string_type_length(at)
                         : 0;
        for (int i = 0; i < length; i++)
            at[i] = "str "[i < 3 ? i : 3];
    }
    return true;
}
