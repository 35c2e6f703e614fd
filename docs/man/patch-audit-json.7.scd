patch-audit-json(7)

# NAME

patch-audit-json - the members of patch-audit's reports, and of a rank's record

# DESCRIPTION

With *--format json*, a command of *patch-audit*(1) writes its report as one object
on standard output. The text report is printed from the same object, so the two
always agree.

# RULES FOR EVERY REPORT

A later release may add members, kinds of entry and states without changing
_schema\_version_, so ignore those that you do not know. Removing one, or
changing its meaning, makes a new version.

Offsets and addresses are strings in hexadecimal. An offset is an address in
the ELF file, as _readelf_ shows it, and so is the same in every run.

Names are escaped as in the text, before JSON's own escaping.

*schema\_version*, *command*
	1, and the name of the command.

*errors*, *warnings*
	The lines that went to standard error, as lists of _{subject, cause}_. An
	error makes the exit status 2.

*summary.findings*
	In _file_, _pid_, _doctor_ and _report_, the number of findings, whether or
	not they change the exit status.

# FILE

*summary.slots*, *summary.skipped*
	The number of slots listed, and of files in folders that were passed over.

*files[]*
	_path_, _machine_ (_x86-64_ or _aarch64_), _type_ (_program_, _static program_
	or _shared library_), _relro_ (_full_, _partial_ or _none_), and _functions_.

*functions[]*
	_name_, _verdict_, _reason_ (null if hookable), _defined_ (whether the file
	defines it), _slots_, and _system\_calls_ (their offsets).

*functions[].finding*
	The verdict if that is a finding, or null. It is null for what libc does in
	every program.

*slots[]*
	_offset_, _relocation_, _version_ (or null), _binding_ (_lazy_ or _now_),
	_weak_, and _relro_ (whether it is read-only after loading).

# PID

*all*, *baseline*
	Whether _--all_ was given, and the path given to _--baseline_ or null.

*summary.processes*
	How many processes were read, counting each of those that are shown as one.

*summary.caches[]*
	One row for each way that a cache is fed: _pids_, and the _cache_, _state_,
	_source_, _through_, _told_, _finding_ and _cure_ of their entries. A baseline
	does not shorten it.

*processes[]*
	_pids_, _program_, _objects_ and _slots_ (both counts), _notes_, _entries_ and
	_reltap_.

*processes[].code\_compared*
	The paths of the objects whose code was compared.

*processes[].looked\_for*
	The kinds of entry that the release which wrote the report knows.

Each item of _entries_ is about one slot, patch, library or cache:

*slot*, *code*
	A slot, or a changed range of code. Its _state_: as in the text report.

*relro*
	An object's read-only data. Its _state_: _writable_.

*conflict*
	A function with two interposers. Its _state_: _deaf_, _shared_.

*cache*
	The cache of Open MPI, UCX or libfabric. Its _state_: _fed_, _idle_,
	_no-source_.

*inline*
	An object's first system call instruction for one kind of release. Its
	_state_: _missed_, _heard_.

*library*
	A library that the program did not ask for. Its _state_: _preloaded_,
	_auditing_.

*finding*
	In all. The kind of finding, or null. In _library_ and _inline_ it is null
	unless _--fail-on_ named it.

*symbol*
	In all. The function, or null.

*change*
	In all, with a baseline. _new_ or _gone_.

*object*, *namespace*, *offset*
	In all but _conflict_. Where it is. The namespace is 0 unless _dlmopen_ or
	_LD\_AUDIT_ loaded the object. The offset of a _cache_ or _library_ is _0x0_.

*version*, *relocation*
	In _slot_. As in a _file_ report.

*length*, *bytes*
	In _code_. The length of the patch, and its first 32 bytes in hexadecimal.

*chain*
	In _slot_, _code_. If reltap has patched it, the owners of the hooks in the
	order that they run.

*target*
	In _slot_, _code_. Where calls end up, if that is known. In an object it is
	_{object, offset, symbol}_; elsewhere _{address, mapping}_, with a null
	_mapping_ if nothing is mapped there.

*hooker*
	In _slot_, _code_, _relro_. If it is known: _Open MPI_, _UCX_, _libfabric_ or
	a file's name. In _relro_ it is who patched that object's slots.

*permissions*
	In _relro_. The pages' permissions, such as _rw-p_.

*hookers*, *deaf*
	In _conflict_. The names of the function's interposers, and of those among
	them that miss calls.

*cache*
	In _cache_. _Open MPI_, _UCX_, _libfabric_, or the file of another library
	that reltap tells.

*source*
	In _cache_. Who hears the releases: _reltap_, a library's name, _userfaultfd_,
	or null. It equals _cache_ for the library's own hooks.

*through*
	In _cache_. _Open MPI_ if that passes on releases that it did not hear itself,
	or null.

*told*
	In _cache_. True if the source is the library's own hooks, and reltap tells
	them of what they miss.

*other\_cure*
	In _conflict_. The setting to try where _cure_ is a command, or null.

*cure*
	In _conflict_, _cache_, _inline_. A setting or a command to try, or null.

_reltap_ has an item for each copy of the library in the process:

*library*
	The path of this copy.

*coverage*
	_sources_, _ways_ and _late_ (lists of names), _cacheable_ and _reason_. It is
	null if it cannot be read.

*counters*
	The fields of _reltap\_statistics_.

*subscriptions[]*
	_owner_, _events_, _priority_ and _watches_.

*plugins[]*
	_name_, _path_, _state_ (_waiting_, _ready_, _active_ or _declined_) and
	_detail_.

*in\_callback[]*
	For each thread that is inside a callback: _thread_ (its id as _patch-audit_
	sees it), _owner_ and _depth_.

## As a baseline

_--baseline_ opens the _pid_ reports of every earlier release, and refuses a
newer _schema\_version_. A report that was itself made with a baseline cannot
serve as one.

An entry is unchanged if its kind, place, state, chain, interposers, deaf
list, source, and its target's object and offset are. _reltap_ is empty unless
the coverage, a plugin's state or the threads in callbacks have changed.

Release 1.0 wrote no _cache_, _inline_ or _library_ entries. Against its
reports, those are shown only if they are findings. A preloaded library is not
new if the report has the same pid, or names it.

# DOCTOR

*reltap*, *preload*
	The library's release, and the names given to _--preload_.

*findings[]*
	_kind_, _detail_, and _remedy_, which says how to allow a denied source or is
	null.

*settings[]*
	One for each value of _RELTAP\_SOURCES_ that was tried, yours first:
	_sources_, and either _failure_, or _coverage_ (as in _pid_) and _ways_.

*ways[]*
	_name_, _group_, _outcome_ (_seen_, _late_, _missed_, _unwatched_, _kept_,
	_refused_, _crashed_ or _hung_), and _source_ (or null).

*libfabric*
	_path_ and _version_ (null if none was found), _import_ and _detail_. It is
	null if libfabric was not tried.

# PLUGIN

*abi*
	The library's ABI version.

*plugins[]*
	_name_, _path_, _version_, _summary_, _abi_, _compatible_, _problem_ (or null)
	and _options_.

*options[]*
	_name_, _type_, _choices_, _default_ and _help_.

# REPORT

*summary*
	_jobs_, _ranks_, _other\_processes_ (those with no rank) and _records_. The
	files of _stats_ are counted only if there is no record.

*caches[]*
	One for each _cache_, _state_ and _detail_: the _count_ of processes, how many
	of those are _differing_ from most of their step, their _releases_, _where_
	and _finding_.

*missed[]*
	For each _cache_ that kept its hooks: _missed_, _missed\_registered_ (null if
	no rank could know), _registrations\_unseen_ (how many of _missed_ could not
	be judged) and _finding_.

*missed\_by[]*
	_cache_, _object_, _missed_ and _missed\_registered_.

*missing*, *unfinished*
	The ranks that left no record, or only an early one: _count_, _where_ and
	_finding_.

*without\_mpi*
	_count_ and _where_ of the ranks in which reltap saw no MPI library, as when
	the command is a container or a script that drops the preload.

*where[]*
	For each step with something wrong: _job_, _step_, _ranks_ (such as
	_"0-3,7"_), _count_, and _host_ if there is only one.

*stats*
	_processes_, _uncounted_, and the lists _totals_ and _rows_, summed.

## A rank's record

A record is one line of JSON, under the same rules, and later releases will
read it. Its file is named _JOB.STEP.RANK.HOST.PID.RANDOM.json_, but the name
is never read.

*record*, *schema\_version*
	_reltap rank_ and 1.

*job*, *step*, *rank*, *size*
	As the launcher gave them, or null. _size_ is the number of ranks in the step.

*host*, *pid*, *program*
	Where it ran.

*mpi*
	Whether it loaded an MPI library, libfabric or UCX. One that did not, such as
	a wrapper script, gives way to a record of the same rank that did.

*end*
	_exit_, _signal_, _exec_ or _unload_; null in an early record.

*caches[]*
	The members of a line of the report in JSON of *reltap-mpi*(7), less _pid_ and
	_rank_.

# ATTACH AND DETACH

*processes[]*
	_pid_, _loaded_ and _unloaded_ (the plugins), and _output_ (the lines of their
	reports).

# EXAMPLES

```
$ patch-audit file --format json --symbol free /bin/bash
```

# SEE ALSO

*patch-audit*(1), *reltap-mpi*(7)
