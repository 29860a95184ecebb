/* Looks into a shared object without loading it. dlopen() would block on a pipe, and die of SIGBUS
 * on a file that is only partly copied. */
#include "note.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UCT_ADDON_CLASS = (sizeof(void *) == 8) ? ELFCLASS64 : ELFCLASS32 };

static const char uct_addon_cut_short[] = "the file is cut short; copy or build it again";

static int uct_addon_read(int fd, void *buffer, size_t size, size_t offset)
{
    return pread(fd, buffer, size, offset) == (ssize_t)size;
}

static int uct_addon_search_notes(int fd, const ElfW(Phdr) * segment, uct_addon_note_t *note)
{
    const size_t head  = offsetof(uct_addon_note_t, version);
    const size_t align = (segment->p_align == 8) ? 8 : 4;
    size_t       at    = 0;

    while ((at + head <= segment->p_filesz) &&
           uct_addon_read(fd, note, head, segment->p_offset + at)) {
        if ((note->head.n_namesz == sizeof(UCT_ADDON_NOTE_OWNER)) &&
            (memcmp(note->owner, UCT_ADDON_NOTE_OWNER, sizeof(UCT_ADDON_NOTE_OWNER)) == 0)) {
            return uct_addon_read(fd, note, ucs_min(sizeof(*note), head + note->head.n_descsz),
                                  segment->p_offset + at);
        }

        at = ucs_align_up(at + sizeof(note->head) + note->head.n_namesz, align);
        at = ucs_align_up(at + note->head.n_descsz, align);
    }
    return 0;
}

static const char *uct_addon_search_file(int fd, uct_addon_note_t *note)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    struct stat file;
    int         is_found = 0;

    if ((fstat(fd, &file) != 0) || !S_ISREG(file.st_mode) ||
        !uct_addon_read(fd, &header, sizeof(header), 0) ||
        (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) ||
        (header.e_ident[EI_CLASS] != UCT_ADDON_CLASS) || (header.e_type != ET_DYN)) {
        return "it is not a shared object for this machine; build it with -shared -fPIC";
    }

    for (unsigned i = 0; i < header.e_phnum; ++i) {
        if (!uct_addon_read(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)) ||
            (segment.p_offset + segment.p_filesz > (size_t)file.st_size)) {
            return uct_addon_cut_short;
        }
        if ((segment.p_type == PT_NOTE) && !is_found) {
            is_found = uct_addon_search_notes(fd, &segment, note);
        }
    }
    return is_found ? NULL : "it is not a Weft add-on; one of its files must use UCT_ADDON()";
}

const char *uct_addon_read_note(const char *path, uct_addon_note_t *note)
{
    int         fd = ucs_fd_own(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    const char *fault;

    if (fd < 0) {
        return ucs_sys_strerror(errno);
    }

    memset(note, 0, sizeof(*note));
    fault = uct_addon_search_file(fd, note);

    note->needs[sizeof(note->needs) - 1] = '\0';
    ucs_fd_close(&fd);
    return fault;
}
