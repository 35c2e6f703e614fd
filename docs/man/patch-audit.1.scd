patch-audit(1)

# NAME

patch-audit - show who has hooked what, and whether it works

# SYNOPSIS

*patch-audit file* [*--deps*] [*--symbol* _glob_]... _path_...

*patch-audit pid* [*--tree*] [*--all*] [*--code* _whose_] [*--baseline* _file_] _pid_...

*patch-audit doctor* [*--preload* _library_]...

*patch-audit plugin* [_name_|_path_]...

*patch-audit run* [*--mpi*] [*--report*] [*--plugin* _spec_]... *--* _command_...

# DESCRIPTION

*patch-audit* finds hooks on memory functions, and conflicts between hookers. It
never runs or changes a file or a process that it inspects. Bad input gets one
line on stderr, and the scan goes on. In names, a backslash is doubled and a byte
that is not printable UTF-8 is written \\xNN.

# OPTIONS

*--format* text|json
	JSON reports have a *schema_version*.

*--color* auto|always|never
	The default colours a terminal, unless *NO_COLOR* is set.

*--fail-on* any|none|_kind_,...
	The findings that give exit status 1. Each command's kinds are given below.

*-h*, *--help*, *--version*
	Show the options with examples, or the release.

# FILE

Lists the slots of the memory functions in x86-64 and aarch64 ELF files, or in all
those below a folder, and says whether a hook will see the calls. The verdict is
*hookable*, or one of the findings *static-link*, *bound-locally* (defined there,
with no slot) and *inline-syscall*.

*--deps*
	Add the libraries that the loader would load, searching as it does.

*--symbol* _glob_
	Look at these functions instead. May be repeated.

# PID

Compares each slot of a running process with what the loader would have put there,
and its code with the files on disk. Each difference is put down to reltap and its
plugins, to a preloaded library, or to the object that it leads to. Where reltap is
loaded, it shows the coverage, the counters, the plugins and any thread inside a
callback. The process is not stopped, but the right to ptrace it is needed.

*--tree*
	Add descendants, and fold those that are alike.

*--code* libc|all|none
	Whose code to compare. The default is all; libc includes ld.so.

*--all*
	List untouched slots too.

*--baseline* _file_
	Show only what has changed since this JSON report, whatever the load addresses.

Findings:

*foreign-patch*
	A slot or code was changed by someone other than reltap.

*writable-relro*
	Pages that the loader protected were left writable.

*unmapped-target*, *unknown-target*
	A patch leads nowhere, or into memory that is no object's.

*deaf-hooker*
	Of two hookers on one function, one misses calls. The report names it, and the
	setting that cures it.

*two-hookers*
	Two are on one function, and neither is known to miss calls.

*unfed-cache*
	A registration cache of Open MPI, UCX or libfabric is told of no release.

*lost-import*
	A plugin of reltap's is loaded to feed a cache, and someone else took its place.

*preload*, *inline-syscall*
	A library was preloaded or audits the loader; a library releases memory by its
	own system call. These are findings only when *--fail-on* names them.

# DOCTOR

Runs reltap's self-test and releases memory in each way, with the caller's
*RELTAP_SOURCES* and then with each source, and shows which source saw what. It also
finds libfabric, and tries to import into it.

*--preload* _library_
	Try it beside this allocator or hooker. May be repeated.

Findings, of which the first two count by default:

*not-cacheable*
	With the sources as set, registrations would not be cached.

*missed-release*
	A release that the self-test promises was missed, or crashed or hung.

*source-denied*
	A source cannot run here. The report says how to allow it.

*no-import*
	The libfabric that was found cannot be imported into.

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
	Adds the plugins openmpi, libfabric and ucx, which feed those libraries'
	registration caches in place of their own hooks. Put the launcher first, as
	in *mpirun -n 64 patch-audit run --mpi -- ./solver*. With the ucx plugin,
	*UCX_MEM_MMAP_HOOK_MODE* is set to reloc and *RELTAP_UCX_FALLBACK* to bistro,
	unless the first is set already.

*--report*
	Each of those plugins says at exit who fed its library's cache, and how many
	releases reltap gave it.

# EXIT STATUS

0 if clean, 1 for findings, and 2 for an error, even beside findings.

# ENVIRONMENT

*LD_LIBRARY_PATH*
	Searched by *file --deps*.

*RELTAP_SOURCES*
	The setting that *doctor* tries first.

*RELTAP_PLUGIN_PATH*
	Folders that *plugin* and *run* search first.

# EXAMPLES

```
patch-audit file --deps --fail-on static-link /bin/ls
patch-audit doctor --format json >doctor.json
patch-audit plugin trace
patch-audit run --plugin align:bytes=64 -- ls /
```

# SEE ALSO

*reltap-plugin*(7), *readelf*(1), *ld.so*(8), *proc*(5)
