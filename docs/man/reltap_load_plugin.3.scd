reltap_load_plugin(3)

# NAME

reltap_load_plugin, reltap_unload_plugin, reltap_get_plugin_status, reltap_inspect_plugin, reltap_list_plugins, reltap_set_output - load and examine plugins

# SYNOPSIS

```
#include <reltap/reltap.h>

int reltap_load_plugin(reltap_session *session, const char *spec,
                       reltap_plugin **plugin);
int reltap_unload_plugin(reltap_plugin *plugin);
int reltap_get_plugin_status(reltap_plugin *plugin,
                             reltap_plugin_status *status);
int reltap_inspect_plugin(const char *spec,
                          reltap_plugin_info_fn callback, void *data);
int reltap_list_plugins(reltap_plugin_info_fn callback, void *data);
int reltap_set_output(reltap_session *session, int descriptor,
                      const char *folder);
```

# DESCRIPTION

*reltap_load_plugin*() loads and opens the plugin that _spec_ names, as
NAME[:key=value,...]. A NAME with a slash is a file. Any other is looked for as
NAME.so along *RELTAP_PLUGIN_PATH* and then in the folder reltap beside the
library; one that ends in .so is also looked for in the current folder. The ABI
version and the options are checked from the file, before any of the plugin's
code runs. A plugin may be loaded more than once. _plugin_ may be NULL.

*reltap_unload_plugin*() closes the plugin, ends the subscriptions, hooks and
requests that it left, waits for their callbacks, and unloads its code. Closing
_session_ does the same. The code of a plugin that added a typed hook stays
loaded.

*reltap_get_plugin_status*() gives the state that the plugin last set (waiting,
ready, active or declined) and its words on it.

*reltap_inspect_plugin*() makes the checks of *reltap_load_plugin*() and loads
nothing. If a file was found it calls _callback_, which may be NULL, with the
file's path, ABI version, name, version, summary and options, as far as they
could be read, and with the reason if it would be refused. _needs_ says whether
the file links libraries besides glibc's, and whether it calls *dlopen*(3) or
*dlsym*(3).

*reltap_list_plugins*() inspects each file on the search path that an earlier
folder does not hide, in the order of their names.

*reltap_set_output*() sends what the plugins of _session_ write to standard error
or standard output, through the output service, to a copy of _descriptor_
instead. That holds for plugins loaded before or after the call, but not in a
forked child, and a _descriptor_ of -1 undoes it. Unless _folder_ is NULL, it is
where the relative file names of plugins loaded afterwards lead.

None of these may be called inside an event callback.

# RETURN VALUE

0 on success; *reltap_list_plugins*() returns the number of files. On failure, a
negative errno, and *reltap_error*(3) names the cause.

# ERRORS

*-ENOENT*
	No such plugin. The message gives the nearest name, those found, and the folders
	searched.

*-ENOEXEC*
	The file is no plugin, is cut short or damaged, is for another processor, or
	needs a library or symbol that is missing.

*-EPROTO*
	It was built for another major ABI version or a newer minor one. The message
	names both versions.

*-EINVAL*
	An unknown key, a bad value or a NULL argument. For an unknown key the
	message lists the right ones.

*-EBADF*
	_descriptor_ is not open.

*-EBUSY*
	The process was forked during another thread's *dlopen*(3), and can load
	nothing more.

*-EDEADLK*
	Called inside a callback.

The plugin's own open function may fail with any errno.

# EXAMPLES

```
#include <reltap/reltap.h>
#include <stdio.h>

int main(void)
{
    reltap_session *session = NULL;
    int status = reltap_open(NULL, &session);
    if (status == 0)
        status = reltap_load_plugin(session, "align:bytes=64", NULL);
    if (status < 0)
        fprintf(stderr, "%s\\n", reltap_error());
    reltap_close(session);
    return status < 0;
}
```

# SEE ALSO

*reltap-plugin*(7), *reltap_open*(3), *patch-audit*(1)
