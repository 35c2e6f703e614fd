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

pid_list pids_from_words(char **operands, bool tree)
{
    pid_list pids = {0}, unique = {0};
    word_list words = {0};
    for (; *operands; operands++)
        cli_split(*operands, &words);
    if (!words.count)
        cli_usage_error("name a process id");
    EACH (word, words) {
        pid_t pid = read_pid(*word);
        *APPEND(pids) = pid;
        if (tree)
            process_descendants(pid, &pids);
    }
    cli_free_words(&words);
    EACH (pid, pids) {
        bool repeated = false;
        EACH (earlier, unique)
            repeated |= *earlier == *pid;
        if (!repeated)
            *APPEND(unique) = *pid;
    }
    free(pids.items);
    return unique;
}
