#include "host/services/redirection.h"

#include "base/error.h"
#include "base/sys.h"
#include "patcher/lock.h"

#include <errno.h>
#include <reltap/loader.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void redirection_put(struct redirection *redirection)
{
    if (redirection && ADD(redirection->users, -1, ACQ_REL) == 0)
        free(redirection);
}

void redirection_keep(struct redirection *redirection)
{
    static struct redirection *kept;
    patcher_lock();
    if (!redirection->next_kept) {
        redirection->next_kept = kept ? kept : redirection;
        kept = redirection;
    }
    patcher_unlock();
}

static void end_redirection(struct owned *owned)
{
    struct redirection *redirection = CONTAINER(owned, struct redirection, owned);
    kept_file_close(&redirection->file);
    redirection_put(redirection);
}

struct redirection *redirection_get(reltap_session *session)
{
    struct redirection *fresh = calloc(1, sizeof *fresh), *found = fresh;
    if (!fresh)
        return NULL;
    patcher_lock();
    struct owned *owned = session->owned;
    while (owned && owned->end != end_redirection)
        owned = owned->next;
    if (owned) {
        found = CONTAINER(owned, struct redirection, owned);
    } else {
        fresh->users = 1;
        fresh->file.descriptor = -1;
        session_own(session, &fresh->owned, end_redirection);
    }
    ADD(found->users, 1, RELAXED);
    patcher_unlock();
    if (found != fresh)
        free(fresh);
    return found;
}

int redirection_descriptor(const struct redirection *redirection)
{
    int descriptor = kept_file_get(&redirection->file);
    return descriptor >= 0 && LOAD(redirection->process, RELAXED) == getpid() ? descriptor : -1;
}

int reltap_set_output(reltap_session *session, int descriptor, const char *folder)
{
    int status = check_call(session, __func__);
    if (status < 0)
        return status;
    if (folder && strlen(folder) >= PATH_MAX)
        return fail(ENAMETOOLONG, "%s: the folder's name is too long", __func__);
    struct redirection *redirection = redirection_get(session);
    if (!redirection)
        return fail_with(ENOMEM, "out of memory");
    patcher_lock();
    if (descriptor == -1)
        kept_file_close(&redirection->file);
    else if ((status = kept_file_copy(&redirection->file, descriptor)) == 0)
        STORE(redirection->process, getpid(), RELAXED);
    if (status == 0 && folder)
        memcpy(redirection->folder, folder, strlen(folder) + 1);
    patcher_unlock();
    redirection_put(redirection);
    if (status < 0)
        fail(-status, "%s: descriptor %d: %s", __func__, descriptor, strerror(-status));
    return status;
}
