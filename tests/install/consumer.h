/* A project outside the checkout: consumer/, with the embedder and the plugin of tests/abi/v1. */
#ifndef TESTS_INSTALL_CONSUMER_H
#define TESTS_INSTALL_CONSUMER_H

/* What a build needs of the checkout. */
#define SOURCE_FILES                                                                             \
    "CMakeLists.txt LICENSE README.md abi bench bindings cmake docs examples packaging plugins " \
    "scripts src tests"

/* Runs a script that must succeed, and returns all that it printed. */
const char *must(const char *script);

/* Copies the project into the scratch folder, and goes there. */
void enter_consumer(void);

/* Configures it in `folder`, builds the embedder and the plugin, and runs them. */
void build_and_run_consumer(const char *folder, const char *options);

#endif
