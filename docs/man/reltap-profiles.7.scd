reltap-profiles(7)

# NAME

reltap-profiles - what the heap, stats and trace plugins count and write

# HEAP

## Blocks

Every call of malloc, calloc, realloc, the aligned allocators and C++'s new is
counted with the size that was asked for, from the first library's constructor to
the last destructor. A realloc frees one block and allocates another. The totals
are those of heaptrack, and of valgrind with --run-libc-freeres=no
and --run-cxx-freeres=no.

Not counted are blocks from before the plugin was loaded, those that a forked
child inherits, and the calls that *reltap_subscribe*(3) lists as raising no
event. If the program replaces new, the malloc beneath it is counted in its
place. A new that a shared library replaces is counted twice if it adds a header
to each block. A signal handler that leaves the allocator by a jump or by exit may
leave one block miscounted, and a warning then says so.

With *sample*, a block of at least that size is always recorded. A smaller one is
recorded with a chance in proportion to its size, and then stands for *sample*
bytes. A figure of 100 times *sample* is good to about a tenth.

## Mappings

Anonymous pages count from mmap, mremap, brk or shmat until they are unmapped,
whether or not they are touched or given back with madvise. Reserved addresses
count only once mprotect makes them usable. What malloc maps for its blocks is
left out, and so is what libc reserves and then commits by itself, such as a
thread's stack. Mappings are never sampled. Their peak need not come with the
heap's. The resident size includes the plugin's own memory, which grows with the
live blocks and the distinct stacks.

## Stacks and names

A stack is cut at 128 frames, of which the summary shows 12. It ends at code with
neither unwind tables nor a frame pointer. The summary gives each frame's return
address as *addr2line*(1) wants it, and ? for a function with no name.

A file's names are read when it first appears on a stack, and are kept if it is
unloaded. If it is stripped, its debug file is looked for by build id and by
its debug link, where *gdb*(1) looks. If by then it has been deleted, replaced or
put out of reach, only the functions that it exports have names.

## The profile

It is a perftools.profiles.Profile message. Its comments give the command, pid,
host, rank and resident size.

It is written whenever a peak has grown by half, from 64 KiB or four times
*sample*. It is also written after a sixteenth's growth and at least once a
minute, while that takes under a fiftieth of the time. There is no thread for
this or for *interval*, so an idle program writes when it next allocates. A
program that has added a seccomp filter is not written as it grows.

# OPTIONS OF STATS AND TRACE

*events*
	Some of release, map, allocate, free, load, unload, fork and coverage-lost, or
	none. The default is all but allocate and free, which slow the allocator down.

*format*
	For stats: text, or json, which is the default with *file*. For trace: text,
	jsonl (JSON Lines) or perfetto (Trace Event JSON). The default is jsonl for
	a .jsonl file, perfetto for a .json file, and otherwise text.

*call*
	For trace: up to 256 functions.

*callers*
	For trace: a glob for the objects whose calls are traced. The default is all.

*buffer*
	For trace: room for records that cannot be written yet. The default is 4MiB.

*writer*
	For trace: inline, thread, or auto, the default: a thread unless the file system
	is a local one.

The text of these plugins and of heap names the rank on each line, and is written in
whole lines. Open MPI's mpirun may still cut a line of a fast trace: give it a *file*.

# STATS

```
{
  "schema_version": 1, "program": "solver", "pid": 4120, "host": "node7",
  "job": "17", "step": "0", "rank": 3, "size": 12, "uncounted": 0,
  "totals": {"map": {"count": 5, "bytes": 655360}},
  "rows": [{"event": "map", "cause": "mmap", "object": "/opt/lib/libmesh.so",
            "count": 5, "bytes": 655360}],
  "displaced": 0, "stamp": "reltap-stamp-1 ..."
}
```

A release inside free is counted as libc's. A load or unload belongs to the
object that came or went. _object_ is null when the caller is not known. There
is room for 16,384 rows, and events that find none are summed in _uncounted_.
_displaced_ counts the slots that another interposer overwrote: unless it is 0,
calls may have been missed.

A forked child starts from zero. A process that ends by \_exit or exec having seen
nothing but forks writes no file, and if it is a forked child prints nothing. A
file is also written whenever the events have doubled, from 16. It is written
when one count has grown by a quarter too, while that takes under a fiftieth of
the time.

# TRACE

## Naming a function

A bare name is enough for libc's common calls on files, streams, memory,
processes and sockets. For any other, give the prototype as its header has it, or
with ptr and str for pointers and strings. A const char \* is printed as a string,
unless a size_t follows it.

A name also takes the calls that libc's headers turn into other names, so open
shows open64 and \_\_open_2. A function whose arguments vary is refused, and so
are setjmp and vfork. If no loaded object defines a name, a warning at the end
says so.

## Records

Each starts with the time (CLOCK_MONOTONIC), the pid and the thread id. JSON Lines
has the same fields, as _time_, _pid_, _tid_, _event_ and the rest, with the
caller's full path in _caller_ and the address for addr2line in _offset_.
Addresses are strings, and a rank's records have _rank_. Perfetto shows events as instants, calls as slices, and the
process's mapped bytes as a curve.

an event
	_cause_, and where they apply _path_, _address_, _length_, _source_, _flags_
	and _caller_.

*call*
	_function_, _arguments_ and _caller_.

*return*
	_function_, _result_, and _errno_ if the call changed it or returned -1. A call
	that is left by longjmp has none.

*process*
	_name_; at the start and after fork.

*dropped*
	_dropped_: how many records were lost since the last such record.

*displaced*
	_slots_: as in stats; before the end, unless it is 0.

*end*
	_dropped_: how many in all.

Strings are escaped, and cut at about 400 bytes. A byte that is not UTF-8 reads
\\xNN, and a str that cannot be read is shown as its address.

## Writing

The processes of a run share one file, and the next run replaces it. Across hosts,
put %h in its name.

Inline, a record goes to the kernel's page cache before the program goes on, and
a Trace Event file is complete JSON after every write. The thread, which keeps a
network file system from holding the program up, can lose the last few
milliseconds to a kill. A forked child always writes inline.

When a pipe or terminal takes no more, records wait in the buffer and go out with
a later one. At exit the plugin waits a second for a reader that takes nothing,
and warns of what was lost.

# SEE ALSO

*reltap-plugin*(7), *patch-audit*(1)
