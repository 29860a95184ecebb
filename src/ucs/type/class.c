/* What the class macros call, and the root class. Keeps no state. */
#include <ucs/type/class.h>

#include <ucs/debug/assert.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

UCS_CLASS_INIT_FUNC(void)
{
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(void)
{
}

ucs_class_t UCS_CLASS_NAME(void) = {.name = "void", .cleanup = UCS_CLASS_CLEANUP_NAME(void)};

void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *obj, int limit)
{
    int depth = 0;

    for (const ucs_class_t *base = cls; base != NULL; base = base->superclass) {
        ++depth;
    }

    for (; cls != NULL; cls = cls->superclass, --depth) {
        if ((limit < 0) || (depth <= limit)) {
            cls->cleanup(obj);
        }
    }
}

void *ucs_class_malloc(ucs_class_t *cls)
{
    void *obj;

    if (posix_memalign(&obj, UCS_CACHE_LINE, cls->size) != 0) {
        return NULL;
    }
    return memset(obj, 0, cls->size);
}

void ucs_class_free(void *obj)
{
    free(obj);
}

void ucs_class_check_new_func_result(ucs_status_t status, void *obj)
{
    ucs_assert((status == UCS_OK) || (obj == NULL));
}
