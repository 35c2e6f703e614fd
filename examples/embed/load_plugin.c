/* Loads the plugins named on the command line, as a runtime would, and shows their state. */
#include <reltap/reltap.h>
#include <stdio.h>

static int load(reltap_session *session, const char *spec)
{
    reltap_plugin *plugin;
    reltap_plugin_status status = {.size = sizeof status};
    if (reltap_load_plugin(session, spec, &plugin) < 0 ||
        reltap_get_plugin_status(plugin, &status) < 0)
        return -1;
    printf("%s: %s\n", status.state == RELTAP_PLUGIN_DECLINED ? "declined" : "loaded",
           status.detail);
    return 0;
}

int main(int argc, char **argv)
{
    reltap_session *session = NULL;
    int status = reltap_open(NULL, &session);
    for (int i = 1; status == 0 && i < argc; i++)
        status = load(session, argv[i]);
    if (status < 0)
        fprintf(stderr, "%s\n", reltap_error());
    reltap_close(session); /* unloads them */
    return status < 0;
}
