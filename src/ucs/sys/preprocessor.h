/* Macros that build names and walk lists of arguments. A list has at most ten members. */
#ifndef UCS_SYS_PREPROCESSOR_H
#define UCS_SYS_PREPROCESSOR_H

/* The argument as a string: as it is written, or after its macros are expanded. */
#define UCS_PP_QUOTE(_text)       #_text
#define UCS_PP_MAKE_STRING(_text) UCS_PP_QUOTE(_text)

/* Joins two tokens, after their macros are expanded. */
#define UCS_PP_TOKENPASTE(_left, _right) _UCS_PP_JOIN(_left, _right)
#define _UCS_PP_JOIN(_left, _right)      _left##_right

/* A name that no other use in the translation unit gives. */
#define UCS_PP_APPEND_UNIQUE_ID(_name) UCS_PP_TOKENPASTE(_name, __COUNTER__)

/* clang-format off */

/* The length of a list, which may be empty. */
#define UCS_PP_NUM_ARGS(...) _UCS_PP_TWELFTH(~, ##__VA_ARGS__, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define _UCS_PP_TWELFTH(_a, _b, _c, _d, _e, _f, _g, _h, _i, _j, _k, _twelfth, ...) _twelfth

/* A list's first member, its second, and all but its first. */
#define UCS_PP_TUPLE_0(_first, ...)          _first
#define UCS_PP_TUPLE_1(_first, _second, ...) _second
#define _UCS_PP_REST(_first, ...)            __VA_ARGS__

/* UCS_PP_FOREACH(f, x, a, b) is f(x, a) f(x, b). */
#define UCS_PP_FOREACH(_f, _x, ...) \
    UCS_PP_TOKENPASTE(_UCS_PP_EACH, UCS_PP_NUM_ARGS(__VA_ARGS__))(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH0(...)
#define _UCS_PP_EACH1(_f, _x, _a)       _f(_x, _a)
#define _UCS_PP_EACH2(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH1(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH3(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH2(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH4(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH3(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH5(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH4(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH6(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH5(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH7(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH6(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH8(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH7(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH9(_f, _x, _a, ...)  _f(_x, _a) _UCS_PP_EACH8(_f, _x, __VA_ARGS__)
#define _UCS_PP_EACH10(_f, _x, _a, ...) _f(_x, _a) _UCS_PP_EACH9(_f, _x, __VA_ARGS__)

/* UCS_PP_ZIP((a, b), (c, d)) is (a, c), (b, d). The first list sets the length. */
#define UCS_PP_ZIP(_l, _r) UCS_PP_TOKENPASTE(_UCS_PP_ZIP, UCS_PP_NUM_ARGS _l)(_l, _r)
#define _UCS_PP_ZIP0(_l, _r)
#define _UCS_PP_ZIP1(_l, _r)  (UCS_PP_TUPLE_0 _l, UCS_PP_TUPLE_0 _r)
#define _UCS_PP_ZIP2(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP1((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP3(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP2((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP4(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP3((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP5(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP4((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP6(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP5((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP7(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP6((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP8(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP7((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP9(_l, _r)  _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP8((_UCS_PP_REST _l), (_UCS_PP_REST _r))
#define _UCS_PP_ZIP10(_l, _r) _UCS_PP_ZIP1(_l, _r), _UCS_PP_ZIP9((_UCS_PP_REST _l), (_UCS_PP_REST _r))

/* UCS_PP_SEQ(3) is 0, 1, 2. */
#define UCS_PP_SEQ(_length) UCS_PP_TOKENPASTE(_UCS_PP_BELOW, _length)
#define _UCS_PP_BELOW0
#define _UCS_PP_BELOW1  0
#define _UCS_PP_BELOW2  0, 1
#define _UCS_PP_BELOW3  0, 1, 2
#define _UCS_PP_BELOW4  0, 1, 2, 3
#define _UCS_PP_BELOW5  0, 1, 2, 3, 4
#define _UCS_PP_BELOW6  0, 1, 2, 3, 4, 5
#define _UCS_PP_BELOW7  0, 1, 2, 3, 4, 5, 6
#define _UCS_PP_BELOW8  0, 1, 2, 3, 4, 5, 6, 7
#define _UCS_PP_BELOW9  0, 1, 2, 3, 4, 5, 6, 7, 8
#define _UCS_PP_BELOW10 0, 1, 2, 3, 4, 5, 6, 7, 8, 9

/* clang-format on */

#endif
