reltap-mpi(7)

# NAME

reltap-mpi - the plugins that keep other libraries' registration caches correct

# SYNOPSIS

*patch-audit run --mpi* [*--keep-hooks*] [*--report*] *--* _command_...

*RELTAP_PLUGINS=mpi*[:_options_]

# DESCRIPTION

The plugins *openmpi*, *libfabric* and *ucx* each take the place of one library's
hooks. The plugin *mpi* tells the libraries that keep theirs. In
*RELTAP_PLUGINS*, *mpi* also brings those of the other three that are installed
and not listed, and gives them its options. *reltap_load_plugin*(3) loads only
the one that it is given.

None of them links its library. Each serves the copy that the process loads,
whenever it does, and one copy at a time. Any number of sessions may load them.

The component mca_memory_reltap.so loads the same plugins when Open MPI first needs a
memory monitor. It also loads through a link in ~/.openmpi/components or in Open MPI's
own folder, but a dangling link in the latter breaks every *mpirun* of Open MPI 4.1.

# OPTIONS

*keep_hooks*
	Replace nothing.

*report*, *format*=text|json
	Write a line for each cache to standard error, at exit or on closing.

*now*
	For openmpi: feed a loaded Open MPI at once, even beside a running patcher.
	For libfabric: initialise a loaded libfabric and import at once, for a
	program that calls *fi_fabric* through a pointer that it took earlier.

# THE REPORT IN JSON

*pid*, *rank*, *cache*, *detail*
	The process, its rank or null, the library's name, and a reason in words.

*state*
	fed, told, declined (left to a monitor that cannot be told), unused, or
	stopped (fed, but caching nothing since coverage is short).

*releases*
	How many the library was given. A library that is fed is given those of the
	memory that it has registered, or all if something else listens to it.

*uncached*
	Registrations that were kept out of the cache.

*missed*, *missed_registered*
	The releases that the library's own hooks did not hear, and those of them
	that touched registered memory. Both are null unless it is told. The second
	is null where its registrations cannot be seen: they are seen in the known
	versions of Open MPI and UCX, and where libfabric pins through libibverbs.
	What the loader maps over its own fresh reservation is not counted.

*missed_by*
	The same two counts for each *object* that made such releases. The twelfth
	entry stands for all further objects.

# STATES

*reltap_get_plugin_status*(3) and *patch-audit pid* give a state and a detail.
Each change is logged as information. A refusal for a setting or for short
coverage is a warning on a node's first rank.

*WAITING*
	The library has not asked for releases. For mpi: nobody has hooked munmap.

*READY*
	The next cache will be fed, and none is open.

*ACTIVE*
	A cache is fed. For mpi, the detail lists the files that are told.

*DECLINED*
	The library keeps its own monitor. If the detail starts with "lost the
	import", another monitor was there first. If it speaks of coverage and the
	library was being fed, its cache is emptied and keeps nothing until a new
	self-test passes.

# WHAT A FED CACHE KEEPS

Private anonymous memory and loaded objects' data are cached as ever, and device
memory stays with the library's own monitors. A file's private pages are not
cached, since another process can cut them. Shared memory is checked at each hit
in libfabric and Open MPI. UCX looks its entries up with inline code, so it does
not cache shared memory.

Only libfabric can wait for a release that is heard afterwards. So where the
kernel source is needed, as beside Go, Open MPI and UCX cache nothing.

A forked child hits none of its parent's entries. UCX empties its own cache at
*fork*(2), but after *\_Fork*() or *clone*(2), or with UCX_RCACHE_PURGE_ON_FORK=n, a
child's inline lookups can hit until its first *ucs_rcache_get*.
In the parent, libfabric's are dropped unless
*ibv_is_fork_initialized*(3) says that pins outlast a fork.

# MPI

It wakes when another library makes libc's code or every object's slots writable,
or defines *munmap* without being an allocator. It then starts a thread named
reltap/tell. For a release that a library's hook does not hear, that thread calls
the hook with the range less a byte at each end. The library drops its entries,
and the kernel refuses the call with EINVAL. A library whose hook was overwritten
by another's is told of every release.

The releasing thread waits for this. If the hook stays blocked, as when the
release is made under that library's lock, the release goes ahead after 0.2 s and
the library is told once its lock is free. Each such wait halves the next for the
same caller, down to 0.1 ms, and the wait grows back within half a minute. *fork*
waits up to 0.2 s for the thread to leave a hook. A forked child tells nobody
until a library hooks *munmap* again.

# OPENMPI

Load it before *MPI_Init*. Open MPI opens its memory framework when it first has
a cache, which would start its patcher. The plugin answers in the framework's
place, and passes releases to *opal_mem_hooks_release_hook*. If it closes while
Open MPI runs, the patcher starts; with no patcher, Open MPI's cache is kept empty.

Open MPI can pass over an entry if another thread changes its cache during a
release. The plugin then repeats the release, up to three times.

A *--mca memory* list that leaves out reltap keeps the patcher. *^patcher*
changes nothing.

Open MPI ends the job when a release starts exactly where a registration in use
does. So a report that is too wide or late is started one byte in. Where only
its own cache listens, every report is a byte short at both ends, which spares the
entries next to it.

In a libopen-pal that has grdma built in and was linked with -Bsymbolic, shared
memory is not cached, and a release is lost if it falls between a pin and its
entry in the cache, as it is with the patcher.

# UCX

Load it before *ucp_init*. It declares unmap events external, and passes releases
to *ucm_vm_munmap*. If it closes before a cache does, UCX puts its own hooks in;
if those are off, the cache is kept empty.

UCX overwrites libc as it loads. A plugin that is there by then, as it is under
the preload, puts that off until UCX needs its own hooks. Otherwise, or if
*UCX_MEM_MMAP_HOOK_MODE* is set, those hooks stay and UCX is fed as well.
UCX's modules for GPUs hook *dlopen* in any case, which *patch-audit pid* shows.

UCX's version is read from libucp. Without libucp, any libucs that has
*ucm_set_global_opts* and the known layout of a cache is served.

# LIBFABRIC

Load it before opening a domain. It imports a monitor just before each
*fi_fabric*, so that the program can set its variables first, and withdraws it
when the last fabric closes. If libfabric is initialised already it imports at
once, and until the plugin closes. *FI_MR_CACHE_MONITOR* with any value but import
is honoured. Open MPI's own import is refused while reltap feeds Open MPI, and in
Open MPI 4 where the mpi plugin is not loaded.

libfabric's *notify* takes a lock that is also held around *malloc*. So a release
is only noted, *valid* refuses hits on it, and a thread named reltap/fabric calls
*notify*. That is right only for a provider that asks *valid* at every hit. If
another provider opens first, nothing is imported. If it opens after the import,
only what is pinned through libibverbs is cached. cxi and lpp pin otherwise, and with them, as with libfabric's own
monitors, a release is lost if it begins and ends while the pages are being pinned.

The plugin, domains, fabrics and libfabric may be closed in any order. libfabric
never returns to its own monitor, and some providers open no domain without one.
So if the plugin closes first, its monitor stays and vouches for nothing: domains
work with no cache, and that libfabric stays loaded until exit.

# SEE ALSO

*patch-audit*(1), *reltap-plugin*(7)
