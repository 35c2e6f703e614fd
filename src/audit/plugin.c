/* patch-audit plugin: what plugins' files say about them. */
#include <reltap/reltap.h>
#include <stdio.h>

#include "audit/commands.h"
#include "audit/output/cli.h"
#include "audit/output/report.h"
#include "audit/output/table.h"
#include "audit/output/text.h"

static json_t *describe_option(const reltap_option *option)
{
    static const char *const types[] = {
        [RELTAP_OPTION_TEXT] = "text", [RELTAP_OPTION_BOOL] = "bool",
        [RELTAP_OPTION_SIZE] = "size", [RELTAP_OPTION_CHOICE] = "choice",
        [RELTAP_OPTION_SET] = "set",   [RELTAP_OPTION_LIST] = "list",
    };
    return json_pack("{s:o,s:s,s:o,s:o,s:o}", "name", text_json(option->name), "type",
                     option->type < COUNT(types) ? types[option->type] : "unknown", "choices",
                     text_json(option->choices), "default", text_json(option->fallback), "help",
                     text_json(option->help));
}

static void describe(const reltap_plugin_info *info, void *plugins)
{
    json_t *options = json_array();
    for (const reltap_option *const *option = info->options; *option; option++)
        json_array_append_new(options, describe_option(*option));
    bool versioned = info->abi_major || info->abi_minor;
    json_t *abi = versioned ? text_jsonf("%u.%u", info->abi_major, info->abi_minor) : json_null();
    json_array_append_new(plugins,
                          json_pack("{s:o,s:o,s:o,s:o,s:o,s:b,s:o,s:o}", "name",
                                    text_json(info->name), "path", text_json(info->path), "version",
                                    text_json(info->version), "summary", text_json(info->summary),
                                    "abi", abi, "compatible", !info->problem, "problem",
                                    text_json(info->problem), "options", options));
    if (info->problem)
        report_finding("refused");
}

static void add_members(struct table *table, const json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        table_add(table, STYLE_PLAIN, text_of(object, *keys));
}

static void print_list(const json_t *report)
{
    const json_t *plugins = json_object_get(report, "plugins"), *plugin;
    size_t index, count = json_array_size(plugins);
    printf("%zu plugin%s found; this reltap has ABI %s\n", count, plural(count),
           text_of(report, "abi"));
    struct table table = table_begin("NAME\tVERSION\tABI\tSTATUS\tSUMMARY");
    json_array_foreach (plugins, index, plugin) {
        const char *problem = text_of(plugin, "problem");
        add_members(&table, plugin, (const char *[]){"name", "version", "abi", NULL});
        table_add(&table, *problem ? STYLE_BAD : STYLE_GOOD, *problem ? "refused" : "compatible");
        table_add(&table, STYLE_PLAIN, *problem ? problem : text_of(plugin, "summary"));
    }
    table_end(&table);
}

static void print_plugin(const json_t *plugin, const char *our_abi)
{
    const char *problem = text_of(plugin, "problem"), *summary = text_of(plugin, "summary");
    if (*text_of(plugin, "name"))
        print_wrapped(STYLE_HEADING, 0, "%s %s%s%s", text_of(plugin, "name"),
                      text_of(plugin, "version"), *summary ? ": " : "", summary);
    printf("File: %s\nABI:  %s, ", text_of(plugin, "path"), text_of(plugin, "abi"));
    if (*problem)
        print_styled(STYLE_BAD, "refused: %s\n", problem);
    else
        print_styled(STYLE_GOOD, "compatible with this reltap's %s\n", our_abi);
    struct table table = table_begin("OPTION\tTYPE\tDEFAULT\tMEANING");
    const json_t *option;
    size_t index;
    json_array_foreach (json_object_get(plugin, "options"), index, option) {
        const char *choices = text_of(option, "choices");
        add_members(&table, option, (const char *[]){"name", "type", "default", NULL});
        table_addf(&table, STYLE_PLAIN, "%s%s%s", text_of(option, "help"), *choices ? ": " : "",
                   choices);
    }
    table_end(&table);
}

static void print_each(const json_t *report)
{
    const json_t *plugin;
    size_t index;
    json_array_foreach (json_object_get(report, "plugins"), index, plugin) {
        if (index)
            putchar('\n');
        print_plugin(plugin, text_of(report, "abi"));
    }
}

/* A plugin for another ABI is a finding; a file that is no plugin at all is an error. */
static void describe_if_plugin(const reltap_plugin_info *info, void *plugins)
{
    if (info->abi_major || info->abi_minor)
        describe(info, plugins);
}

int plugin_main(int argc, char **argv)
{
    static const char *const kinds[] = {"refused", NULL};
    static const struct cli_syntax syntax = {
        .help = "Usage: patch-audit plugin [OPTION]... [NAME|PATH]...\n"
                "List the installed plugins, or show one's ABI version, options and\n"
                "compatibility. None of a plugin's code is run.\n\n",
        .examples = "  patch-audit plugin\n"
                    "  patch-audit plugin trace\n"
                    "  patch-audit plugin --format json ./myplugin.so\n",
        .kinds = kinds,
    };
    int first = cli_parse(argc, argv, &syntax, NULL);
    json_t *report = report_begin("plugin"), *plugins = json_array();
    uint32_t abi = reltap_abi_version();
    json_object_set_new(report, "abi", text_jsonf("%u.%u", abi >> 16, abi & 0xffff));
    json_object_set_new(report, "plugins", plugins);
    if (first == argc && reltap_list_plugins(describe, plugins) < 0)
        report_error("plugin", "%s", reltap_error());
    for (int i = first; i < argc; i++) {
        size_t before = json_array_size(plugins);
        reltap_inspect_plugin(argv[i], describe_if_plugin, plugins);
        if (json_array_size(plugins) == before)
            report_error(argv[i], "%s", reltap_error());
    }
    return report_end(first == argc ? print_list : print_each);
}
