#include "base/rank.h"

#include <stdlib.h>

long mpi_rank(void)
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
