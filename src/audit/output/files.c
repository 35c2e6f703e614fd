#include "audit/output/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/output/memory.h"

char *read_whole_file(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    /* Files in /proc do not know their size. */
    typedef struct {
        char bytes[4096];
    } block;
    ARRAY(block) blocks = {0};
    size_t length = 0;
    ssize_t got = 0;
    do {
        length += (size_t)got;
        if (length == blocks.count * sizeof(block))
            (void)APPEND(blocks);
        got = read(fd, (char *)blocks.items + length, blocks.count * sizeof(block) - length);
    } while (got > 0);
    int error = errno;
    close(fd);
    if (got < 0) {
        free(blocks.items);
        errno = error;
        return NULL;
    }
    if (size)
        *size = length;
    return (char *)blocks.items;
}

const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
