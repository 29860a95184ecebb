/* Lets a program that is built with AddressSanitizer start with Weft preloaded, also where a script
 * or a launcher has replaced the ASAN_OPTIONS of `weft run`. The sanitizer calls this before
 * anything is set up, and only if it comes after this library and the program has no such function
 * itself. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's name */
const char *__asan_default_options(void);

__attribute__((no_sanitize_address)) const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
