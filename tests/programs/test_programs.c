/* Real programs and runtimes: their results do not change, and their releases are heard. */
#include "importing/mpirun.h"
#include "support/support.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HERE SOURCE_DIR "/tests/programs"
#define LISTENER FIXTURE("listener")

/* Each process leaves a file that counts its events, beside the folder that it starts in. */
#define AUDITED PATCH_AUDIT " run --plugin stats:file=../stats-%p.json -- "

static void need(const char *program)
{
    if (!have_program(program))
        skip_because("%s is not installed", program);
}

/* Runs a command in an empty folder. The caller frees the output. */
static char *output_of(const char *prefix, const char *command)
{
    struct outcome run =
        run_shell("cd '%s' && rm -rf work stats-* && mkdir work && cd work && %s%s", scratch_dir(),
                  prefix, command);
    if (run.status != 0)
        fail_msg("%s%s ended with %d:\n%s%s", prefix, command, run.status, run.out, run.err);
    return strdup(run.out);
}

static int count_processes_that_released(void)
{
    return atoi(run_shell("grep -l munmap '%s'/stats-* | wc -l", scratch_dir()).out);
}

/* Runs the command alone and under patch-audit, where at least `processes` must be heard. */
static void assert_same_output(const char *command, const char *part, int processes)
{
    char *plain = output_of("", command), *audited = output_of(AUDITED, command);
    assert_contains(plain, part);
    assert_string_equal(audited, plain);
    assert_in_range(count_processes_that_released(), processes, 10000);
    free(plain);
    free(audited);
}

static void need_python(void)
{
    if (run_shell("/usr/bin/python3 -c 'import numpy'").status != 0)
        skip_because("python3-numpy is not installed");
}

static void threaded_python_gives_the_same_digests(void **state)
{
    need_python();
    assert_same_output("/usr/bin/python3 " HERE "/threads.py", "\n", 1);
}

static void git_gc_packs_the_same_history(void **state)
{
    need("git");
    assert_same_output(HERE "/repack.sh", "count: 0\nin-pack: 15\npacks: 1\n", 3);
}

static void gcc_builds_the_same_library(void **state)
{
    need("gcc");
    assert_same_output("sh -c 'gcc -O2 -D_GNU_SOURCE -shared -fPIC -I" SOURCE_DIR "/abi " HERE
                       "/listener.c -o built.so && cksum built.so'",
                       "built.so", 1);
}

static void need_mpi(void)
{
    need("mpirun");
    if (access(PROGRAM("mpi_exchange"), X_OK) != 0)
        skip_because("Open MPI's headers are not installed");
}

static void two_mpi_ranks_trade_the_right_payload(void **state)
{
    need_mpi();
    assert_same_output(MPIRUN OWN_TRANSPORT "-n 2 " PROGRAM("mpi_exchange"),
                       "2097152 words, 0 wrong", 3);
}

static void an_mpi_job_is_heard(void **state)
{
    need_mpi();
    assert_same_output(MPIRUN OWN_TRANSPORT "-n 2 " PROGRAM("mpi_exchange_listening"),
                       "2097152 words, 0 wrong, 8 releases heard\n", 3);
}

static void assert_heard_over(const char *component, const char *plugin, const char *options,
                              const char *logged)
{
    need_mpi();
    if (run_shell("ompi_info | grep -q 'MCA %s'", component).status != 0 ||
        run_shell("test -e " BUILD_DIR "/lib/reltap/%s.so", plugin).status != 0)
        skip_because("Open MPI or reltap was built without %s", plugin);
    struct outcome job = run_shell("RELTAP_LOG=info " MPIRUN "%s -n 2 " PATCH_AUDIT
                                   " run --plugin %s -- " PROGRAM("mpi_exchange_listening"),
                                   options, plugin);
    assert_contains(job.err, logged);
    assert_string_equal(job.out, "2097152 words, 0 wrong, 8 releases heard\n");
    assert_int_equal(job.status, 0);
}

/* Here Open MPI patches libc, and is turned away when it would import a monitor of its own. */
static void an_mpi_job_over_libfabric_is_heard(void **state)
{
    assert_heard_over("mtl: ofi", "libfabric",
                      "-x FI_PROVIDER=tcp,ofi_rxm -x FI_TCP_IFACE=lo --mca pml cm --mca mtl ofi "
                      "--mca mtl_ofi_provider_include 'tcp;ofi_rxm'",
                      "libfabric: imported");
}

static void an_mpi_job_over_ucx_is_heard(void **state)
{
    assert_heard_over("pml: ucx", "ucx",
                      "-x UCX_TLS=self,sm --mca pml ucx --mca pml_ucx_tls any "
                      "--mca pml_ucx_devices any",
                      "in use as UCX's source");
}

static void python_with_c_extensions_is_heard(void **state)
{
    need_python();
    assert_same_output("/usr/bin/python3 " HERE "/release.py " LISTENER,
                       "array 12499997500000 heard\nmmap 3145728 heard\n", 1);
}

static void a_jvm_is_heard(void **state)
{
    need("javac");
    free(output_of("javac -J-XX:TieredStopAtLevel=1 -d .. ", HERE "/Release.java"));
    assert_same_output("java -cp .. Release " LISTENER, "block 4999950000 heard\n", 1);
}

static void go_with_cgo_is_heard_also_in_its_own_system_calls(void **state)
{
    need("go");
    long faults = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    if (faults < 0)
        skip_because("userfaultfd is denied, and nothing else hears Go's own system calls");
    close((int)faults);
    free(output_of("GOCACHE=" BUILD_DIR "/tests/go-cache GOPROXY=off GOTOOLCHAIN=local "
                   "CGO_ENABLED=1 CGO_LDFLAGS='" LISTENER " -Wl,-rpath," BUILD_DIR "/tests/lib' ",
                   "go build -o ../release " HERE "/release.go"));
    /* Go exits without running C's handlers, so it leaves no counts. */
    assert_same_output("../release",
                       "free 122880 site\nmunmap 122880 kernel\ncollector 122880 kernel\n", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threaded_python_gives_the_same_digests),
        cmocka_unit_test(git_gc_packs_the_same_history),
        cmocka_unit_test(gcc_builds_the_same_library),
        cmocka_unit_test(two_mpi_ranks_trade_the_right_payload),
        cmocka_unit_test(an_mpi_job_is_heard),
        cmocka_unit_test(an_mpi_job_over_libfabric_is_heard),
        cmocka_unit_test(an_mpi_job_over_ucx_is_heard),
        cmocka_unit_test(python_with_c_extensions_is_heard),
        cmocka_unit_test(a_jvm_is_heard),
        cmocka_unit_test(go_with_cgo_is_heard_also_in_its_own_system_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
