#include "common/file_name.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long find_rank(void)
{
    /* Slurm's is last: it is also set for a job script, and inherited through mpirun. */
    static const char *const VARIABLES[] = {
        "OMPI_COMM_WORLD_RANK", "PMIX_RANK",   "PMI_RANK",
        "MV2_COMM_WORLD_RANK",  "PALS_RANKID", "SLURM_PROCID",
    };
    for (size_t i = 0; i < sizeof VARIABLES / sizeof *VARIABLES; i++) {
        const char *value = getenv(VARIABLES[i]);
        if (value && *value >= '0' && *value <= '9')
            return strtol(value, NULL, 10);
    }
    return -1;
}

void file_name_init(struct file_name *name, const char *pattern)
{
    *name = (struct file_name){.pattern = pattern, .rank = find_rank()};
    gethostname(name->host, sizeof name->host - 1);
    if (!pattern || *pattern == '/')
        return;
    char current[PATH_MAX];
    const char *chosen = secure_getenv("RELTAP_OUTPUT_DIR");
    struct text folder = text_in(name->folder, sizeof name->folder);
    if ((!chosen || *chosen != '/') && getcwd(current, sizeof current)) {
        text_add(&folder, current);
        text_add(&folder, "/");
    }
    if (chosen && *chosen) {
        text_add(&folder, chosen);
        text_add(&folder, "/");
    }
}

const char *file_name_expand(const struct file_name *name, char path[PATH_MAX])
{
    struct text text = text_in(path, PATH_MAX);
    text_add(&text, name->folder);
    for (const char *at = name->pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            text_add(&text, (char[]){*at, '\0'});
        else if (*at == 'p')
            text_number(&text, (uint64_t)getpid(), 10, 1);
        else if (*at == 'h')
            text_add(&text, name->host);
        else if (*at == 'r' && name->rank < 0)
            text_add(&text, "none"); /* not 0, or mpirun would overwrite that rank's file */
        else if (*at == 'r')
            text_number(&text, (uint64_t)name->rank, 10, 1);
        else
            return "file may hold only %p, %h, %r and %%";
    }
    if (!*name->pattern)
        return "file is empty";
    return text.overflowed ? "file is too long a name" : NULL;
}

bool file_name_is_stream(const char *path)
{
    static const char *const STARTS[] = {"/dev/std", "/dev/fd/", "/proc/"};
    for (size_t i = 0; i < sizeof STARTS / sizeof *STARTS; i++)
        if (strncmp(path, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}
