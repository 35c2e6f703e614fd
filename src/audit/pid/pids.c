#include "audit/pid/pids.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "audit/output/cli.h"

static pid_t read_pid(const char *word)
{
    char *end = NULL;
    long pid = strtol(word + (strncmp(word, "/proc/", 6) ? 0 : 6), &end, 10);
    if ((*end && strcmp(end, "/") != 0) || pid <= 0 || pid > INT_MAX)
        cli_usage_error("'%s' is not a process id", word);
    return (pid_t)pid;
}

bool pids_have(const pid_list *pids, pid_t pid)
{
    EACH (known, *pids)
        if (*known == pid)
            return true;
    return false;
}

void pids_add(pid_list *pids, pid_t pid)
{
    if (!pids_have(pids, pid))
        *APPEND(*pids) = pid;
}

pid_list pids_from_words(char **operands)
{
    pid_list pids = {0};
    word_list words = {0};
    for (; *operands; operands++)
        cli_split(*operands, &words);
    if (!words.count)
        cli_usage_error("name a process id");
    EACH (word, words)
        pids_add(&pids, read_pid(*word));
    cli_free_words(&words);
    return pids;
}

void pids_add_descendants(pid_list *pids)
{
    pid_list all = {0};
    EACH (pid, *pids) {
        *APPEND(all) = *pid;
        process_descendants(*pid, &all);
    }
    free(pids->items);
    *pids = (pid_list){0};
    EACH (pid, all)
        pids_add(pids, *pid);
    free(all.items);
}
