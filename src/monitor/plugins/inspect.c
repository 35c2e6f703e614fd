#include "monitor/plugins/inspect.h"

#include "base/error.h"
#include "base/parse.h"
#include "monitor/plugins/search.h"
#include "monitor/session/session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int candidate_blame(const struct candidate *candidate, int status)
{
    /* When the fault is the file's, the user needs to know which file. */
    const char *name = candidate->manifest.info.name;
    if (!name || status == -ENOEXEC || status == -EPROTO)
        name = candidate->path;
    return fail(-status, "plugin %s: %s", name, reltap_error());
}

static int check_parts(struct candidate *candidate, const char *name, char *options)
{
    if (!*name)
        return fail(EINVAL, "a plugin's name is missing: the form is NAME[:key=value,...]");
    int status = search_plugin(name, &candidate->path);
    if (status < 0)
        return status;
    status = manifest_read(&candidate->manifest, candidate->path);
    if (status == 0)
        status = options_parse(&candidate->settings, candidate->manifest.option_list, options);
    return status < 0 ? candidate_blame(candidate, status) : 0;
}

int candidate_check(struct candidate *candidate, const char *spec)
{
    char *name = strdup(spec + strspn(spec, " \t\n"));
    if (!name)
        return fail_with(ENOMEM, "out of memory");
    char *options = parse_value(name, ':');
    for (size_t end = strlen(name); end && strchr(" \t\n", name[end - 1]); end--)
        name[end - 1] = '\0';
    int status = check_parts(candidate, name, options);
    free(name);
    return status;
}

void candidate_free(struct candidate *candidate)
{
    options_free(candidate->settings);
    elf_file_free(&candidate->manifest.elf);
    free(candidate->path);
}

int reltap_inspect_plugin(const char *spec, reltap_plugin_info_fn callback, void *data)
{
    int status = check_call(spec, __func__);
    if (status < 0)
        return status;
    struct candidate candidate = {0};
    status = candidate_check(&candidate, spec);
    if (callback && candidate.path) {
        /* A copy, for the callback may make calls that fail. */
        char problem[1024];
        snprintf(problem, sizeof problem, "%s", status < 0 ? reltap_error() : "");
        candidate.manifest.info.problem = status < 0 ? problem : NULL;
        callback(&candidate.manifest.info, data);
        if (status < 0)
            fail(-status, "%s", problem);
    }
    candidate_free(&candidate);
    return status;
}

int reltap_list_plugins(reltap_plugin_info_fn callback, void *data)
{
    int status = check_call(callback ? "" : NULL, __func__);
    if (status < 0)
        return status;
    struct names names;
    status = search_names(&names);
    for (size_t i = 0; status >= 0 && i < names.count; i++)
        if (reltap_inspect_plugin(names.items[i], callback, data) != -ENOENT)
            status++;
    names_free(&names);
    return status;
}
