/* For tests that use the services through a plugin's host. */
#ifndef TESTS_PLUGINS_LENDER_H
#define TESTS_PLUGINS_LENDER_H

#include "support/support.h"

#include <reltap/plugin.h>
#include <reltap/reltap.h>
#include <stdio.h>
#include <unistd.h>

static reltap_session *session;
static reltap_plugin *lender;
static const reltap_host *host;

static int load_lender(void **state)
{
    char spec[1024];
    snprintf(spec, sizeof spec, FIXTURE("lender") ":to=%p", (void *)&host);
    return chdir(scratch_dir()) || reltap_open(NULL, &session) ||
           reltap_load_plugin(session, spec, &lender);
}

static int close_session(void **state)
{
    return reltap_close(session);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, load_lender, close_session)

#endif
