#include "host/inspect.h"

#include "base/error.h"
#include "base/parse.h"
#include "base/sys.h"
#include "host/search.h"
#include "monitor/session/session.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int plugin_file_blame(const struct plugin_file *file, int status)
{
    /* When the fault is the file's, the user needs to know which file. */
    const char *name = file->manifest.info.name;
    if (!name || status == -ENOEXEC || status == -EPROTO)
        name = file->path;
    return fail(-status, "plugin %s: %s", name, reltap_error());
}

/* Only a signal that nothing but a person sends: the process could not go on after SIGSEGV. */
static int parse_signal(const char *text, int *number)
{
    static const char NAMES[] = "USR1|USR2|HUP|INT|QUIT|TERM|URG|WINCH";
    static const int NUMBERS[] = {SIGUSR1, SIGUSR2, SIGHUP, SIGINT,
                                  SIGQUIT, SIGTERM, SIGURG, SIGWINCH};
    const char *name = text + (*text == '-');
    int position = parse_choice(name + (strncasecmp(name, "SIG", 3) ? 0 : 3), NAMES);
    uint64_t typed = 0;
    parse_size(name, &typed);
    *number = typed >= (uint64_t)SIGRTMIN && typed <= (uint64_t)SIGRTMAX ? (int)typed : 0;
    for (int i = 0; i < (int)COUNT(NUMBERS); i++)
        if (i == position || typed == (uint64_t)NUMBERS[i])
            *number = NUMBERS[i];
    if (!*number)
        return fail(EINVAL, "signal must be one of %s, or a real-time signal's number, not \"%s\"",
                    NAMES, text);
    return 0;
}

static int read_signals(struct plugin_file *file)
{
    int status = 0;
    for (const reltap_option *const *option = file->manifest.option_list; *option; option++) {
        const reltap_option_value *value = options_find(file->settings, (*option)->name, 0);
        if (value && *option == &FATAL_OPTION) {
            file->signals.chosen = true;
            file->signals.fatal = value->number ? ALL_SIGNALS : 0;
        }
        if (value && *option == &SIGNAL_OPTION)
            status = parse_signal(value->text, &file->signals.report);
    }
    return status;
}

static int check_parts(struct plugin_file *file, const char *name, char *options)
{
    if (!*name)
        return fail(EINVAL, "a plugin's name is missing: the form is NAME[:key=value,...]");
    char *expanded = options_expand_home(name);
    int status = expanded ? search_plugin(expanded, &file->path) : -ENOMEM;
    free(expanded);
    if (status < 0)
        return status;
    status = manifest_read(&file->manifest, file->path);
    if (status == 0)
        status = options_parse(&file->settings, file->manifest.option_list, options);
    if (status == 0)
        status = read_signals(file);
    return status < 0 ? plugin_file_blame(file, status) : 0;
}

int plugin_file_check(struct plugin_file *file, const char *spec)
{
    char *name = strdup(spec + strspn(spec, " \t\n"));
    if (!name)
        return fail_with(ENOMEM, "out of memory");
    char *options = parse_value(name, ':');
    for (size_t end = strlen(name); end && strchr(" \t\n", name[end - 1]); end--)
        name[end - 1] = '\0';
    int status = check_parts(file, name, options);
    free(name);
    return status;
}

void plugin_file_free(struct plugin_file *file)
{
    options_free(file->settings);
    elf_file_free(&file->manifest.elf);
    free(file->path);
}

int reltap_inspect_plugin(const char *spec, reltap_plugin_info_fn callback, void *data)
{
    int status = check_call(spec, __func__);
    if (status < 0)
        return status;
    struct plugin_file file = {0};
    status = plugin_file_check(&file, spec);
    if (callback && file.path) {
        /* A copy, for the callback may make calls that fail. */
        char problem[1024];
        snprintf(problem, sizeof problem, "%s", status < 0 ? reltap_error() : "");
        file.manifest.info.problem = status < 0 ? problem : NULL;
        callback(&file.manifest.info, data);
        if (status < 0)
            fail(-status, "%s", problem);
    }
    plugin_file_free(&file);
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
