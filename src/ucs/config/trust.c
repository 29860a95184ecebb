/* Judges who may have written a file. Every check is made on an open descriptor, since others can
 * change what a name in a shared folder stands for. */
#include <ucs/config/trust.h>

#include <ucs/sys/string.h>

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { UCS_CONFIG_MAX_LINKS = 40, UCS_CONFIG_RECORD_MAX = 4096 };

#define UCS_CONFIG_OR_NAME_IT ", or name its folder in UCX_CONFIG_DIR if you trust it"

static int ucs_config_is_trusted_user(uid_t uid)
{
    return (uid == geteuid()) || (uid == 0);
}

/* Many systems give each user a group of the same name, and a umask that lets it write. */
static int ucs_config_is_private_group(uid_t uid, gid_t gid)
{
    char          user_text[UCS_CONFIG_RECORD_MAX], group_text[UCS_CONFIG_RECORD_MAX];
    struct passwd user_record, *user;
    struct group  group_record, *group;

    getpwuid_r(uid, &user_record, user_text, sizeof(user_text), &user);
    if (getgrgid_r(gid, &group_record, group_text, sizeof(group_text), &group) == ERANGE) {
        return 0;
    }

    /* A container may run under numbers that have no names. */
    if ((user == NULL) || (group == NULL)) {
        return (group == NULL) && (gid == uid);
    }

    for (char **member = group->gr_mem; *member != NULL; ++member) {
        if (strcmp(*member, user->pw_name) != 0) {
            return 0;
        }
    }
    return (user->pw_gid == gid) && (strcmp(group->gr_name, user->pw_name) == 0);
}

static const char *ucs_config_find_objection(int fd, const struct stat *info)
{
    if (!ucs_config_is_trusted_user(info->st_uid)) {
        return "it belongs to another user; make a copy of your own" UCS_CONFIG_OR_NAME_IT;
    }

    /* With an access list, the group's bits stand for every user and group that the list names. */
    if ((info->st_mode & S_IWOTH) ||
        ((info->st_mode & S_IWGRP) && ((fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0) ||
                                       !ucs_config_is_private_group(info->st_uid, info->st_gid)))) {
        return "other users may write to it; run 'chmod go-w' on it" UCS_CONFIG_OR_NAME_IT;
    }
    return NULL;
}

/* Replaces the path of a symbolic link with that of its target. Returns 0 if it must not or cannot.
 */
static int ucs_config_follow_link(char path[PATH_MAX], const char **objection_p)
{
    int         fd     = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    ssize_t     length = -1;
    char        target[PATH_MAX];
    struct stat info;
    size_t      kept;

    if (fd < 0) {
        return 0;
    }

    if ((fstat(fd, &info) == 0) && ucs_config_is_trusted_user(info.st_uid)) {
        length = readlinkat(fd, "", target, sizeof(target));
    } else {
        *objection_p = "it leads through another user's symbolic link; make a copy of your "
                       "own" UCS_CONFIG_OR_NAME_IT;
    }
    close(fd);
    if (length <= 0) {
        return 0;
    }

    kept = (target[0] == '/') ? 0 : (ucs_basename(path) - path);
    if (kept + length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return 0;
    }
    memcpy(path + kept, target, length);
    path[kept + length] = '\0';
    return 1;
}

int ucs_config_open_trusted(const char *path, const char **objection_p)
{
    char        resolved[PATH_MAX];
    unsigned    num_links = 0;
    struct stat info;
    int         fd;

    *objection_p = NULL;
    ucs_strncpy_safe(resolved, path, sizeof(resolved));
    while ((fd = open(resolved, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) < 0) {
        if ((errno != ELOOP) || (++num_links > UCS_CONFIG_MAX_LINKS) ||
            !ucs_config_follow_link(resolved, objection_p)) {
            return -1;
        }
    }

    *objection_p =
        (fstat(fd, &info) == 0) ? ucs_config_find_objection(fd, &info) : "its owner cannot be told";
    if (*objection_p != NULL) {
        close(fd);
        return -1;
    }
    return fd;
}
