patch-audit(1)

# NAME

patch-audit - show who has hooked what, and whether it works

# SYNOPSIS

*patch-audit file* [*--deps*] [*--symbol* _glob_]... _path_...

*patch-audit pid* [*--tree*] [*--all*] [*--code* _whose_] [*--baseline* _file_] _pid_...|*--job* _id_

*patch-audit doctor* [*--preload* _library_]...

*patch-audit plugin* [_name_|_path_]...

*patch-audit run* [*--mpi* [*--keep-hooks*]] [*--report*] [*--plugin* _spec_]... *--* _command_...

*patch-audit report* _path_...

*patch-audit attach* [*--plugin* _spec_]... [*--for* _time_] [*--trust-seccomp*] _pid_...

*patch-audit detach* [*--trust-seccomp*] _pid_...

*patch-audit help* [_command_]

# DESCRIPTION

*patch-audit* shows which libraries have hooked the memory functions of a program,
and whether each of them still hears the calls. To check every rank of a job on
this node, give *patch-audit pid --tree* the pid of the launcher, or under Slurm
give *--job* the job's id.

A _slot_ is a word that the loader fills with the address of a function. An _interposer_
is a library that hooks a function, by changing slots or by writing a jump into the
function's code. A _finding_ is something that the report calls wrong.

*file* and *pid* only read: they never stop, run or change what they inspect. An
input that cannot be read gets one line on standard error, and the others are still
examined. In names, a backslash is doubled and a byte that is not printable UTF-8
is written \\xNN.

Commands and values may be typed in any case. A list of pids, symbols or kinds may
have commas or spaces between its items.

# OPTIONS

*--format* text|json
	Text is for people. A JSON report is for scripts, and has a *schema_version*.

*--color* auto|always|never
	The default colours the text on a terminal, unless *NO_COLOR* is set.

*--fail-on* any|none|_kind_,...
	Which findings give exit status 1. Each command's kinds are given below.

*-h*, *--help*
	Show a command's options, with examples. *patch-audit help* _command_ does
	the same.

*--version*
	Show the release.

# FILE

Says whether a hook on a slot would see each memory call of an x86-64 or aarch64 ELF
file, or of every such file below a folder. The verdict is *hookable* if it would.

*--deps*
	Add the libraries that the loader would load with the file. Nothing is run.

*--symbol* _glob_,...
	Look at these functions instead of the memory functions. May be repeated.

The other verdicts are findings, except for what libc, ld.so and the C++ library do
in every program:

*static-link*
	The file is a static program, so nothing can be loaded into it.

*bound-locally*
	The file defines the function and has no slot for it, so its calls are direct.
	reltap hears whatever release that definition makes.

*inline-syscall*
	The file makes the system call itself. Where reltap can redirect the call, this
	is a finding only if *--fail-on* names it. A wrapper that takes the call's number
	is listed as syscall.

A folder is searched to any depth, without following links to folders. A linker script
or another CPU's library is an error only if you named it. A hidden definition in a
stripped file is not found.

*--deps* searches in the loader's order, and learns the default folders from the file
of the program's own loader. For a link to a program it takes $ORIGIN from the real
file, as a real start does. A library that is not found is an error.

# PID

Compares each slot of a running process with what the loader would have put there,
and the code of each object with its file. Each difference is put down to reltap, a
preloaded library, a breakpoint, a uprobe, or the object that it leads to. The report
also says who tells the registration caches of Open MPI, UCX and libfabric of
releases. Where reltap is loaded, it shows the coverage, the counters, the plugins
and any thread that is inside a callback.

The process keeps running, but reading it needs the right to trace it.

*--tree*
	Add each process's descendants, and show those that are alike once. A launcher
	with no rank below it is an error. So it is with srun, whose ranks are children
	of slurmstepd.

*--job* _id_,...
	Check this node's ranks of a job, and show those that are alike once. The _id_
	is a job or array such as 17, a step such as 17.0, or an array's task, 17_3.
	Finding no rank is an error.

*--code* all|libc|none
	Whose code is compared and searched for system calls. The default is all; libc
	means libc and ld.so.

*--all*
	List the untouched slots too, and give every slot and patch its own row.

*--baseline* _file_
	Show only what has changed since this JSON report, whatever the load addresses.
	Only what is new can be a finding. A _file_ of - is standard input.

These states of a slot or of code are no finding:

*expected*, *lazy*
	The slot is as the loader left it: bound, or to be bound at the first call.

*variable*
	The slot is a function pointer in writable data, and the program has assigned to it.

*preload*
	The slot is bound to a preloaded library, which hides another's definition.

*reltap*
	reltap made the patch. The owners of its hooks are listed in the order that they run.

*breakpoint*, *uprobe*
	A debugger or the kernel has put a trap in the code.

*bypassed*
	The slot is hooked, but the loader's plt_rewrite tunable has made calls skip it.

Each cache has a row that says who reports releases to it: reltap, its own hooks, or
its own hooks "told by reltap". It is *fed* if someone does, and *idle* if the library
has no cache now, as is usual over TCP and shared memory.

Findings, with the state that each is shown as:

*foreign-patch* (foreign)
	A slot or code was changed by someone other than reltap, even if reltap's patch
	now lies over it.

*writable-relro* (writable)
	Pages that the loader made read-only were left writable.

*unmapped-target* (unmapped), *unknown-target* (unknown)
	A patch leads to an address with nothing mapped, so that the next call crashes,
	or into memory that belongs to no object.

*deaf-hooker* (deaf)
	A function has two interposers, and one of them misses calls. The report names it,
	and suggests *run --mpi*, which tells it of them, or a setting that makes one step
	back: FI_MR_CACHE_MONITOR=userfaultfd,
	or else OMPI_MCA_memory=^patcher or UCX_MEM_EVENTS=no, which end that library's
	caching.

*two-hookers* (shared)
	A function has two interposers, and neither is known to miss calls.

*unfed-cache* (no-source)
	Open MPI, UCX or libfabric has a registration cache, and nobody reports
	releases to it. It either sends stale bytes or has silently stopped caching.

*lost-import*
	One of reltap's plugins was loaded to feed a cache, but someone else took that
	place first.

Two more are findings only when *--fail-on* names them, and are not part of *any*:

*preload*
	A library was preloaded, or audits the loader.

*inline-syscall* (missed)
	A library releases memory by a system call of its own, and no copy of reltap in
	the process hears it. It is *heard* if reltap has redirected that instruction
	or runs its kernel source.

A baseline is compared by pid, or else with a process that ran the same program.

Either be the process's owner, with kernel.yama.ptrace_scope at 0, or have
CAP_SYS_PTRACE. Files are opened in the process's mount namespace. Comparing the code
of a deleted library needs CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN.

Limits:

- A process can be caught halfway through loading or patching, so a finding is
  reported only when three looks in a row have it.
- Any binding that some flags of *dlopen*(3) would give is accepted. No IFUNC resolver
  is run, so any code of its object or of that object's libraries is accepted.
- An interposer whose every patch was overwritten is found only if it is reltap,
  Open MPI, UCX or libfabric.
- Only the caches of those three libraries are listed, and those that reltap tells.
  That of a provider with its own copy of libfabric's code is not otherwise found.
- On x86-64 a breakpoint and a uprobe are the same byte. It is called a breakpoint if
  the process is being traced, a foreign patch if the process has made that code
  writable, and otherwise a uprobe.

# DOCTOR

Releases memory in many ways, and shows which of reltap's sources heard each. It
tries your *RELTAP_SOURCES* first, and then each source in turn. It also looks for
libfabric, and tries to import reltap's monitor into it. Run it as the job is run:
in the same container or batch step, and as the same user.

*--preload* _library_,...
	Make the trials with these allocators or interposers loaded. May be repeated.

The column AS SET is for your own *RELTAP_SOURCES*, and the others for the values
that head them. A cell is one of:

*reloc*, *site*, *kernel*
	This source reported the release first. *late* means that the pages were gone by then.

*missed*
	The pages went, and no source reported it.

*unwatched*
	No source reported it, but *reltap_watch*(3) had warned against caching the pages.

*kept*, *refused*
	There was nothing to report: the allocator kept the pages, or the call failed.

*crashed*, *hung*
	The process that made the release did so.

Findings, of which only the first two give exit status 1 by default:

*not-cacheable*
	With the sources as set, reltap would miss releases, so the caches that it
	feeds keep nothing.

*missed-release*
	A release that the self-test promises to hear was missed, or crashed or hung.

*source-denied*
	A source cannot run here. The report gives the reason, and how to allow it if a
	setting can.

*no-import*
	A libfabric was found, and reltap's monitor cannot be imported into it.

# PLUGIN

Lists the installed plugins, or shows the ABI version, the options and the
compatibility of those named. None of a plugin's code is run. One that this library
would refuse is the finding *refused*.

# RUN

Becomes _command_, with plugins loaded into it and its children. The exit status is
the command's, or 2 if it cannot be started or would ignore the plugins.

*--plugin* _name_[:_key_=_value_,...]
	May be repeated. The default is *RELTAP_PLUGINS*, or else stats. With
	*--format json*, each plugin that can write JSON does, unless its own
	*format* is given.

*--mpi*
	Keeps the registration caches of an MPI job correct; see *reltap-mpi*(7). Put
	the launcher first, as in *mpirun -n 64 patch-audit run --mpi -- ./solver*.
	A command that would ignore the plugins is started without them.

*--keep-hooks*
	With *--mpi*, replaces no library's hooks, and only tells them of the
	releases that they miss. Add *--report* to see the counts.

*--report*
	Each of those plugins says at exit who fed its library's cache, and how many
	releases reltap gave it.

*--report=*_folder_
	With *--mpi*, each rank prints nothing and leaves a record in _folder_, for
	*report*. It sets *RELTAP_REPORT_DIR*. If the record cannot be written, the
	rank says so and runs on. The folder is made if it is not there, %j in its name
	is the job, and any number of jobs can share it.

A process reports only if it loads an MPI library, libfabric or UCX, and is not the
child of one that has. A child that opens a cache of its own, as a worker of torchrun
may, reports too, and counts as an other process. The command that *run* starts always
reports.

A rank writes its record as it starts, brings it up to date when a cache changes
state and at its 1st, 10th, 100th... missed release, and finishes it as it ends.

Ranks, jobs and steps are read from the variables of Slurm, Open MPI, PMIx, PMI
(Hydra), MVAPICH, Flux, PALS, ALPS, PBS and LSF. Slurm 22.05, Open MPI and Hydra were
run; the others are tested by their variables alone. A batch script has a job but no
rank.

# REPORT

Merges the records that ranks leave under *run --mpi --report=*_folder_, and the JSON
files of the stats plugin, into one answer. A _path_ is a file, a folder with all that
is below it, or - for standard input. A file may hold many records, one after another.

Finding no record is an error, and so is a file that is cut short. A file of another
kind is an error if it was named, and gets a warning if it lies in a folder. Names
that start with a dot are passed over. Findings:

*unserved-cache*
	A library's cache was left to its own hooks, and reltap could not tell it of
	the releases that they miss.

*stopped-cache*
	reltap could no longer hear every release, so the cache was kept empty.

*ranks-differ*
	In some ranks of a step, a cache was in another state than in most.

*missing-rank*
	A rank left no record, though another of its step did. Where the launcher does
	not say how many ranks it started, as PALS does not, the highest ones can be missing
	unnoticed.

*missed-registered*
	A library's own hooks missed a release of memory that was registered. Without
	reltap the job could have sent stale bytes.

Two more are findings only when *--fail-on* names them, and are not part of *any*:

*missed-release*
	A library's own hooks missed any release.

*unfinished-rank*
	A rank was killed with no warning, or is still running, so its figures are
	early ones.

# ATTACH

Loads plugins into running processes, and returns. They report when the process
exits. The right to trace the process is needed.

*--plugin* _name_[:_key_=_value_,...]
	May be repeated. The default is stats.

*--for* _time_
	Wait this long, such as 30s, 500ms or 1h30m, then unload the plugins and show
	their reports. Ctrl-C, or the exit of the process, ends the wait early.

*--trust-seccomp*
	Go ahead where it cannot be learned whether the process's seccomp filter
	would kill it. *detach* takes this too. Only the system calls of the bundled
	plugins are checked.

Reports go to standard output. A relative *file=* starts from your folder, and
the process's user must be able to write it. If one plugin fails to load, the
others of that command are unloaded. With *--format json*, each item of
_processes_ has _pid_, the names _loaded_ and _unloaded_, and the lines of
_output_.

One thread is stopped with *ptrace*(2), and its stack is unwound. If it is inside the
allocator, the loader, a signal handler or a part of libc that may hold a lock, that is
tried again for up to four seconds. The thread then loads libreltap-attach.so.

The borrowed thread gets back its registers, errno, signal mask and
*dlerror*(3) message. A thread on a coroutine's stack, with less than 64 KiB of
stack left, or asleep in a transfer that a stop would cut short is not borrowed.
A blocking call goes on, and a signal that comes meanwhile interrupts it as it
would have. A sleep or a *poll*(2) keeps its deadline. The timeout of
*epoll_wait*(2), *sigtimedwait*(2), *semtimedop*(2) or a socket starts again,
since the kernel does not say how much has passed. A thread that enters a large
transfer just as it is stopped can get a short count, and on aarch64 one that
enters *epoll_wait*(2) just then can get EINTR.

A second process, reltap-worker, does the tracing. If *patch-audit* is killed,
the worker restores the thread and unloads what that command had loaded. If the
worker is killed too, the thread restores its own registers; its errno may then
have changed, a sleep may start again or end with EINTR, and the plugins stay
until *detach*.

A seccomp filter that only makes calls fail, as a container's usual one does, is no
obstacle. From the host the filter is read, and inside it is tried on a child process.

A child that the process forks keeps the plugins, and reports on its own standard error.
After *attach*, glibc counts the process as threaded.

Refusals:

Yama's ptrace_scope, another user's process, or one that is not dumpable
	Run as that user or with CAP_SYS_PTRACE, or change the setting.

Another tracer, such as gdb or strace; a stopped process
	Detach the tracer, or continue the process.

A seccomp filter that would kill the process for one of our calls; a shadow stack
	Start the program with *run*.

A seccomp filter whose effect cannot be learned
	Run as root, or add *--trust-seccomp*.

A static program, or one that does not use glibc
	Link it dynamically with glibc.

No safe moment came
	Try again later. The line says where the last thread was.

# DETACH

Unloads the plugins that *attach* loaded into these processes, and shows their
reports.

# EXIT STATUS

0 if there is no finding that *--fail-on* covers, and 1 if there is one. 2 after an
error, whatever was found.

# ENVIRONMENT

*COLUMNS*
	The width of the text. The default is the terminal's, or else 80.

*LD_LIBRARY_PATH*, *LD_PRELOAD*
	*file --deps* follows these as the loader does.

*RELTAP_SOURCES*
	The setting that *doctor* tries first.

*RELTAP_PLUGIN_PATH*
	Folders that *plugin* and *run* search first.

# EXAMPLES

```
patch-audit file --deps /bin/ls
patch-audit doctor --format json >doctor.json
patch-audit plugin trace
patch-audit run --plugin align:bytes=64 -- ls /
```

# SEE ALSO

*patch-audit-json*(7), *reltap-plugin*(7), *readelf*(1), *ld.so*(8), *proc*(5)
