/* A library that starts as ONNX Runtime does, so that it can be linked in ways that no release is.
   Its CreateEnv fails, with the value of READ as the message. */

#define _GNU_SOURCE
#include <stdlib.h>

#ifdef FORWARDS
const void *base(void);
#else
static const char *create_env(void) {
    const char *value = READ;
    return value ? value : "unset";
}

static const char *identity(const char *status) { return status; }

static const void *get_api(void) {
    static void *table[1024];
    for (int at = 0; at < 1024; at++) table[at] = identity;
    table[3] = create_env;
    return table;
}

static const char *version(void) { return "1.17.0"; }

const void *base(void) {
    static void *table[] = {get_api, version};
    return table;
}
#endif

const void *OrtGetApiBase(void) { return base(); }
