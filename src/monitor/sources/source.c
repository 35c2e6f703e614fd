#include "monitor/sources/source.h"

const struct source *const sources[] = {&reloc_source, &site_source, &kernel_source, &freed_source};

const char source_not_asked_for[] = "it is not among the sources asked for";
