reltap-plugin(7)

# NAME

reltap-plugin, reltap_plugin_entry - running and writing reltap plugins

# DESCRIPTION

A plugin is a shared object that includes <reltap/plugin.h>, links nothing of
reltap's, and exports one *reltap_plugin_descriptor* named
*reltap_plugin_entry*. It is loaded by *patch-audit run*, by preloading
libreltap-preload.so, or by *reltap_load_plugin*(3). *patch-audit plugin* lists
the installed ones and shows their options.

*patch-audit run* keeps an existing *LD_PRELOAD*. It refuses a program that would
ignore that: one that is static, setuid or setgid, has file capabilities or uses
musl, or a script with such an interpreter. It cannot check the programs that the
command starts in turn.

# THE DESCRIPTOR

It must be initialised data, since the host reads it from the file.

_size_, _abi_major_, _abi_minor_
	Its sizeof, *RELTAP_ABI_MAJOR* and *RELTAP_ABI_MINOR*. A host accepts its own
	major version with a minor no newer than its own. Fields beyond _size_ count
	as zero.

_name_, _version_, _summary_
	For people. Only _name_ is required.

_options_
	NULL, or up to 64 *reltap_option* entries followed by a zeroed one.

_open_
	Called for each load, with a host that has the plugin's own session. It
	returns 0 or a negative errno. After a failure the host undoes all that was
	set up through it, and does not call _close_.

_close_
	Called on unloading, with subscriptions and hooks still live. The host ends
	those that remain afterwards. May be NULL.

_at_exit_
	Called in *exit*(3) in place of _close_, before the plugin's own destructors.
	It is not called by *\_exit*(2), *execve*(2) or a fatal signal. May be NULL.

_last_call_
	Called with the occasion as the process ends by *\_exit*(2), *quick_exit*(3),
	*MPI_Abort* or exec, or by *exit*(3) if there is no _at_exit_; and on the signals that
	*fatal* and *signal* choose. It may interrupt anything, so it must not use malloc or stdio
	or wait for a lock. _occasion_ is *RELTAP_LAST_EXIT*, *\_QUICK_EXIT*, *\_FATAL*,
	*\_EXEC*, *\_REQUEST* or *\_CHECKPOINT*. After the last three the
	process may go on. A vfork child makes no last call. May be NULL.

A preloaded plugin opens before the constructors of the libraries that the
program links. One that links a library besides glibc may open after some of
them, unless it links that statically, and one that calls *dlopen*(3) or *dlsym*(3)
opens after them all. No plugin hears a library that is linked with -z initfirst.
Plugins open in the order given, so name stats or trace last to leave out the loading
of the others. In *exit*(3) a plugin is called after every library's destructors, or
before them if it has destructors of its own.

# SERVICES

The host's _query_ function returns a table of functions by name, or NULL. Where
there is an embedding function of the same name, less the prefix, it is that one.

*reltap.plugin/1*
	option, set_state, set_error, program_has_ended

*reltap.events/1*
	subscribe, unsubscribe, watch, unwatch, sync, report_release, get_coverage,
	get_statistics, find_object, event_name, cause_name

*reltap.hooks/1*
	add_hook, add_signature_hook, remove_hook

*reltap.alloc/1*
	request_alignment, withdraw_alignment

*reltap.check/1*
	watch_checked, check_pages, check_close: see *reltap_watch_checked*(3)

*reltap.backlog/1*
	open, close, add, overlaps, drain, descriptor: see *reltap_backlog_open*(3)

*reltap.log/1*
	message, error

The rest are for use where malloc, stdio and thread-local variables are
unsafe. All their functions but open are callback-safe, and what they make ends
with the plugin. If that has added a typed or exact hook, its memory is kept for
good.

*reltap.threads/1*, in <reltap/threads.h>
	_open_ makes a storage with a block for each thread. _get_ gives the calling
	thread's, zeroed at first and valid until its last event. _enter_ does too,
	but gives NULL until the matching _leave_, which guards against re-entry.
	_each_ visits every block. A dead thread's block is shown to _retire_, and then
	passes to a later thread.

*reltap.memory/1*, in <reltap/memory.h>
	_open_ gives the plugin's pool. _allocate_ and _free_ take no lock and raise
	no event. Blocks come zeroed.

*reltap.output/1*, in <reltap/output.h>
	_open_ takes a file's name with %p, %h, %r and %j, or NULL for standard error.
	_write_ and _print_ add to it, or with *RELTAP_OUTPUT_REPORT* gather text
	that _send_ puts in place of what the file held. _get_info_ describes it. It
	outlives fork and what the program does to its descriptors, except that a
	pipe or socket is lost once every descriptor for it is closed. A forked child
	keeps no copy of a pipe, since a daemon that did would hang its reader. Since ABI
	1.2 a report may add *RELTAP_OUTPUT_TEXT*, which names the rank on its lines, and
	*RELTAP_OUTPUT_MAKE_FOLDERS*, with which _send_ makes the file's folders.

*reltap.reports/1*, in <reltap/output.h>
	_stamp_ keeps the processes of one run from replacing each other's reports.
	_checkpoint_ asks for a last call now, so that a kill loses little.

*reltap.stacks/1*, in <reltap/stacks.h>
	_capture_ stores the calling thread's return
	addresses, and _function_name_ finds the symbol for an address in a file. Note a
	frame's object at once, since it may be unloaded before you report.

*reltap.modules/1*, in <reltap/stacks.h>
	_find_ describes the build of the file at an address, and _function_name_ gives
	its symbols. They stay right when the file is unloaded, deleted or replaced.

# OPTIONS

A plugin is given as NAME[:key=value,...]. A name with a slash is a file. Any
other is looked for as NAME.so on the search path, and one that ends in .so also
in the current folder. Case and surrounding spaces do not
matter in names, keys and choices. A comma between parentheses or double quotes
belongs to its value. When a key is repeated, a set or list gathers the values
and any other type takes the last. A leading ~/ is the home folder.

*RELTAP_OPTION_TEXT*, *RELTAP_OPTION_LIST*
	Any text.

*RELTAP_OPTION_BOOL*
	on, off, yes, no, true, false, 1 or 0. The key alone is on.

*RELTAP_OPTION_SIZE*
	Such as 12288, 0x3000, 12k or 12KiB. Units are powers of 1024.

*RELTAP_OPTION_CHOICE*
	One of the option's choices.

*RELTAP_OPTION_SET*
	Some of its choices, separated by commas, or all or none.

A plugin that has a _last_call_ also takes these, unless it declares the names
itself. Neither replaces a handler of the program's, or changes its exit status.

*fatal*=yes|no
	Report when any signal is about to kill the process, or when none is. By
	default, a plugin that has opened an output reports on SIGINT, SIGTERM and SIGHUP.

*signal*=NAME
	Report on that signal, and go on. It may be USR1, USR2, HUP, INT, QUIT, TERM,
	URG, WINCH or a real-time signal's number. Like any handler, it can cut a sleep
	short.

A signal is taken only while the program leaves it at its default. While one
thread reports, another that tries to end the process waits for up to ten seconds.

There is no last call on SIGKILL, on a stack overflow with no signal stack, or on
an \_exit or exec made through a pointer from *dlsym*(3) or as a raw system call,
as Go's are. The kernel shields a container's first process from most signals.
With RELTAP_SOURCES=none, only exit and quick_exit make one.

A report on a signal gives up on a pipe that takes nothing for three seconds.

# REPORT FILES

In a file's name, %% is a percent sign. A process with no rank or no job gets the word
"none" for %r or %j.

Of the processes of one run that give stats or heap the same _file_, shells and
wrappers such as timeout, srun, make and gcc come last. A program that the run's
command line names comes before any other, and a process before its forks and the
copies of its program that it starts, unless one has become a daemon. Between equals the one with the most memory has the
name. Ranks of one launch, and processes that report while another runs, count as
one run. The next run replaces the file, and leaves the others that it finds.

If the program has no descriptor free, a child process that sends no SIGCHLD writes
the file.

Before the program changes its user or root through libc, the file and its folder
are opened, and stay open inside the new root. If the new user cannot write in
that folder, a folder NAME.d is made for that user, and any file that cannot be
made beside NAME goes there. So does the rest of a trace whose descriptors the
program then closes.

# ENVIRONMENT

*RELTAP_PLUGINS*
	The plugins that libreltap-preload.so loads, separated by semicolons; stats
	if unset, and none if empty. If one fails to load, the process prints a line and exits with 2,
	unless it is short of descriptors or memory: then it runs without that plugin.

*RELTAP_PLUGIN_PATH*
	Folders to search first, separated by colons.

*RELTAP_OUTPUT_DIR*
	The folder for the relative file names of the output service. *patch-audit run*
	sets it to its own. Otherwise it is the one in which each process starts.

*RELTAP_RUN*
	Set by *patch-audit run* to its pid and the time. Processes with the same
	value are one run. Without it, so are those below one preloaded process. Where it is set, a plugin that fails to load
	ends only the process with that pid.

All are ignored in a setuid or setgid program.

# EXAMPLES

```
$ patch-audit run --plugin align:bytes=64,from=12k --plugin stats -- ls /
$ patch-audit run --plugin trace:call=opendir,closedir -- ls /
$ patch-audit run --plugin heap:file=ls.prof -- ls /
```

# SEE ALSO

*reltap_load_plugin*(3), *reltap-profiles*(7), *patch-audit*(1)
