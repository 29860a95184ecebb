/* Single inheritance for C structures. A derived type starts with a member
 * named "super", and the root of every hierarchy is "void". An init function
 * that fails undoes only its own steps: the bases that it had initialized are
 * cleaned up for it. Clients expand these macros, so the calling convention
 * and ucs_class_t are ABI. */
#ifndef UCS_TYPE_CLASS_H
#define UCS_TYPE_CLASS_H

#include <ucs/sys/compiler_def.h>
#include <ucs/sys/preprocessor.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

typedef struct ucs_class ucs_class_t;
typedef ucs_status_t (*ucs_class_init_func_t)(void *self, ...);
typedef void (*ucs_class_cleanup_func_t)(void *self);

struct ucs_class {
    const char              *name;
    size_t                   size;
    ucs_class_t             *superclass;
    ucs_class_init_func_t    init;
    ucs_class_cleanup_func_t cleanup;
};

/* The names that a class gives rise to. */
#define UCS_CLASS_PASTE(_type, _suffix)   _type##_suffix
#define UCS_CLASS_NAME(_type)             UCS_CLASS_PASTE(_type, _class)
#define UCS_CLASS_DECL_NAME(_type)        UCS_CLASS_NAME(_type)
#define UCS_CLASS_INIT_NAME(_type)        UCS_CLASS_PASTE(_type, _init)
#define UCS_CLASS_CLEANUP_NAME(_type)     UCS_CLASS_PASTE(_type, _cleanup)
#define UCS_CLASS_NEW_FUNC_NAME(_type)    UCS_CLASS_PASTE(_type, _new)
#define UCS_CLASS_DELETE_FUNC_NAME(_type) UCS_CLASS_PASTE(_type, _delete)

/* Two of those, as UCC spells them. */
#define _UCS_CLASS_DECL_NAME UCS_CLASS_NAME
#define _UCS_CLASS_INIT_NAME UCS_CLASS_INIT_NAME

/* The heads of a class's two functions, in which the object is "self".
 * *_init_count is the number of classes initialized so far, counting void. */
#define UCS_CLASS_INIT_FUNC(_type, ...)                                           \
    ucs_status_t UCS_CLASS_INIT_NAME(_type)(_type * self, ucs_class_t * _myclass, \
                                            int *_init_count, ##__VA_ARGS__)

#define UCS_CLASS_CLEANUP_FUNC(_type) void UCS_CLASS_CLEANUP_NAME(_type)(_type * self)

/* For a header; the arguments after _type are the init function's. */
#define UCS_CLASS_DECLARE(_type, ...)         \
    extern ucs_class_t UCS_CLASS_NAME(_type); \
    UCS_CLASS_INIT_FUNC(_type, ##__VA_ARGS__);

/* Follows the two functions. */
#define UCS_CLASS_DEFINE(_type, _super)                                           \
    extern ucs_class_t UCS_CLASS_NAME(_super);                                    \
    ucs_class_t        UCS_CLASS_NAME(_type) = {                                  \
               #_type, sizeof(_type), &UCS_CLASS_NAME(_super),                    \
               (ucs_class_init_func_t)(void (*)(void))UCS_CLASS_INIT_NAME(_type), \
               (ucs_class_cleanup_func_t)UCS_CLASS_CLEANUP_NAME(_type)};

/* Initializes the base class. If that fails, RETURNS its status from the caller. */
#define UCS_CLASS_CALL_SUPER_INIT(_super, ...)                               \
    {                                                                        \
        ucs_status_t _super_status = UCS_CLASS_INIT_NAME(_super)(            \
            &self->super, _myclass->superclass, _init_count, ##__VA_ARGS__); \
        if (_super_status != UCS_OK) {                                       \
            return _super_status;                                            \
        }                                                                    \
        *_init_count += (_myclass->superclass != &UCS_CLASS_NAME(void));     \
    }

/* Initializes an object in place, and evaluates to the status. */
#define UCS_CLASS_INIT(_type, _obj, ...)                                                          \
    ({                                                                                            \
        _type       *_init_obj    = (_type *)(_obj);                                              \
        int          _init_depth  = 1;                                                            \
        ucs_status_t _init_status = UCS_CLASS_INIT_NAME(_type)(_init_obj, &UCS_CLASS_NAME(_type), \
                                                               &_init_depth, ##__VA_ARGS__);      \
        if (_init_status != UCS_OK) {                                                             \
            ucs_class_call_cleanup_chain(&UCS_CLASS_NAME(_type), _init_obj, _init_depth);         \
        }                                                                                         \
        _init_status;                                                                             \
    })

#define UCS_CLASS_CLEANUP_CALL(_cls, _obj) ucs_class_call_cleanup_chain(_cls, _obj, -1)

#define UCS_CLASS_CLEANUP(_type, _obj) UCS_CLASS_CLEANUP_CALL(&UCS_CLASS_NAME(_type), _obj)

/* Allocates and initializes, and evaluates to the status. *_obj_p is NULL on failure. */
#define UCS_CLASS_NEW(_type, _obj_p, ...)                                    \
    ({                                                                       \
        void        *_new_obj    = ucs_class_malloc(&UCS_CLASS_NAME(_type)); \
        ucs_status_t _new_status = UCS_ERR_NO_MEMORY;                        \
        if (_new_obj != NULL) {                                              \
            _new_status = UCS_CLASS_INIT(_type, _new_obj, ##__VA_ARGS__);    \
        }                                                                    \
        if (_new_status != UCS_OK) {                                         \
            ucs_class_free(_new_obj);                                        \
            _new_obj = NULL;                                                 \
        }                                                                    \
        *(_obj_p) = (__typeof__(*(_obj_p)))_new_obj;                         \
        _new_status;                                                         \
    })

#define UCS_CLASS_DELETE(_type, _obj)       \
    ({                                      \
        void *_old_obj = (_obj);            \
        UCS_CLASS_CLEANUP(_type, _old_obj); \
        ucs_class_free(_old_obj);           \
    })

/* For UCS_PP_FOREACH: a parameter, from a pair of its number and its type; and the same as an
 * argument. UCC builds its own class macros on these. */
#define _UCS_CLASS_INIT_ARG_DEFINE(_, _pair) \
    UCS_PP_TUPLE_1 _pair UCS_PP_TOKENPASTE(arg, UCS_PP_TUPLE_0 _pair),
#define _UCS_CLASS_INIT_ARG_PASS(_, _number) , UCS_PP_TOKENPASTE(arg, _number)

#define _UCS_CLASS_NUMBERS(...)       UCS_PP_SEQ(UCS_PP_NUM_ARGS(__VA_ARGS__))
#define _UCS_CLASS_APPLY(_macro, ...) _macro(__VA_ARGS__)

/* A function around UCS_CLASS_NEW: it takes up to ten listed types, then an _argtype **. */
#define UCS_CLASS_DECLARE_NAMED_NEW_FUNC(_name, _argtype, ...) \
    ucs_status_t _name(UCS_PP_FOREACH(                         \
        _UCS_CLASS_INIT_ARG_DEFINE, _,                         \
        UCS_PP_ZIP((_UCS_CLASS_NUMBERS(__VA_ARGS__)), (__VA_ARGS__))) _argtype **obj_p)

#define UCS_CLASS_DEFINE_NAMED_NEW_FUNC(_name, _type, _argtype, ...)                             \
    UCS_CLASS_DECLARE_NAMED_NEW_FUNC(_name, _argtype, ##__VA_ARGS__)                             \
    {                                                                                            \
        return _UCS_CLASS_APPLY(                                                                 \
            UCS_CLASS_NEW, _type,                                                                \
            obj_p UCS_PP_FOREACH(_UCS_CLASS_INIT_ARG_PASS, _, _UCS_CLASS_NUMBERS(__VA_ARGS__))); \
    }

#define UCS_CLASS_DECLARE_NEW_FUNC(_type, _argtype, ...) \
    UCS_CLASS_DECLARE_NAMED_NEW_FUNC(UCS_CLASS_NEW_FUNC_NAME(_type), _argtype, ##__VA_ARGS__)

#define UCS_CLASS_DEFINE_NEW_FUNC(_type, _argtype, ...) \
    UCS_CLASS_DEFINE_NAMED_NEW_FUNC(UCS_CLASS_NEW_FUNC_NAME(_type), _type, _argtype, ##__VA_ARGS__)

/* A function around UCS_CLASS_DELETE. */
#define UCS_CLASS_DECLARE_NAMED_DELETE_FUNC(_name, _argtype) void _name(_argtype *self)

#define UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(_name, _type, _argtype) \
    UCS_CLASS_DECLARE_NAMED_DELETE_FUNC(_name, _argtype)           \
    {                                                              \
        UCS_CLASS_DELETE(_type, self);                             \
    }

#define UCS_CLASS_DECLARE_DELETE_FUNC(_type, _argtype) \
    UCS_CLASS_DECLARE_NAMED_DELETE_FUNC(UCS_CLASS_DELETE_FUNC_NAME(_type), _argtype)

#define UCS_CLASS_DEFINE_DELETE_FUNC(_type, _argtype) \
    UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(UCS_CLASS_DELETE_FUNC_NAME(_type), _type, _argtype)

/* Cleans up the "limit" classes nearest the root (all if negative), most derived first. */
void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *obj, int limit);

/* Zeroed, and aligned to a cache line. */
void *ucs_class_malloc(ucs_class_t *cls);

void ucs_class_free(void *obj);

/* Asserts that a failed constructor returned no object. */
void ucs_class_check_new_func_result(ucs_status_t status, void *obj);

UCS_CLASS_DECLARE(void)

END_C_DECLS

#endif
