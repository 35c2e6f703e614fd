#include "denial.h"

#include "harness/process.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, USER_MODE_ONLY = 1 };

void filter_system_call(unsigned number, unsigned action)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
        prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program))
        give_up("seccomp filters are not available: %s", strerror(errno));
}

void deny(unsigned denials)
{
    if ((denials & DENY_CODE) && prctl(SET_MDWE, (long)REFUSE_EXEC_GAIN, 0L, 0L, 0L))
        give_up("PR_SET_MDWE is not available: %s", strerror(errno));
    if (denials & DENY_USERFAULTFD)
        filter_system_call(SYS_userfaultfd, SECCOMP_RET_ERRNO | EPERM);
    if (denials & DENY_MEMBARRIER)
        filter_system_call(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM);
}

bool have_userfaultfd(void)
{
    int file = (int)syscall(SYS_userfaultfd, USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API};
    bool usable = file >= 0 && ioctl(file, UFFDIO_API, &api) == 0;
    close(file);
    return usable && (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP);
}

bool is_under_userfaultfd(const void *address)
{
    int file = (int)syscall(SYS_userfaultfd, USER_MODE_ONLY);
    struct uffdio_register request = {
        {(uintptr_t)address, (size_t)getpagesize()}, UFFDIO_REGISTER_MODE_WP, 0};
    bool taken = ioctl(file, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0 &&
                 ioctl(file, UFFDIO_REGISTER, &request) != 0 && errno == EBUSY;
    close(file);
    return taken;
}
