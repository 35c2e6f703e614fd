/* Usage: attach_filtered FILTER PROGRAM [ARGUMENT...]. Runs a program under a seccomp filter. */
#include "audit/attach/calls.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sock_filter code[256];
static unsigned short length;

static void add(unsigned short operation, uint32_t k, uint8_t if_not)
{
    code[length++] = (struct sock_filter)BPF_JUMP(operation, k, 0, if_not);
}

static void answer(uint32_t word, uint32_t result)
{
    add(BPF_JMP | BPF_JEQ, word, 1);
    add(BPF_RET, result, 0);
}

static void kill_for_argument(uint32_t call, size_t argument, uint32_t value)
{
    add(BPF_JMP | BPF_JEQ, call, 3);
    add(BPF_LD | BPF_ABS, (uint32_t)(offsetof(struct seccomp_data, args) + 8 * argument), 0);
    answer(value, SECCOMP_RET_KILL_PROCESS);
}

static void allow_only_ours(void)
{
    static const uint32_t to_start[] = {SYS_execve, SYS_set_tid_address, SYS_exit_group,
#ifdef SYS_arch_prctl
                                        SYS_arch_prctl
#endif
    };
    for (size_t i = 0; i < sizeof OWN_CALLS / sizeof *OWN_CALLS; i++)
        answer(OWN_CALLS[i].number, SECCOMP_RET_ALLOW);
    for (size_t i = 0; i < sizeof to_start / sizeof *to_start; i++)
        answer(to_start[i], SECCOMP_RET_ALLOW);
    add(BPF_RET, SECCOMP_RET_KILL_PROCESS, 0);
}

int main(int argc, char **argv)
{
    add(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    if (!strcmp(argv[1], "container"))
        answer(SYS_userfaultfd, SECCOMP_RET_ERRNO | EPERM);
    else if (!strcmp(argv[1], "only-ours"))
        allow_only_ours();
    else if (!strcmp(argv[1], "kills-memfd"))
        answer(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
    else if (!strcmp(argv[1], "kills-restart"))
        answer(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS);
    else if (!strcmp(argv[1], "kills-one-prctl"))
        kill_for_argument(SYS_prctl, 0, PR_SET_KEEPCAPS);
    else
        kill_for_argument(SYS_madvise, 2, MADV_HWPOISON);
    add(BPF_RET, SECCOMP_RET_ALLOW, 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}) == 0)
        execvp(argv[2], argv + 2);
    return 127;
}
