/* Add-ons: the note in a file, and a simple transport's address, greeting and messages. */
#include "transports.h"

#include <uct/addon/note.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

enum { FUZZ_MAX_MESSAGE = 20000 };

/* The transport, which has no socket beyond the handshake's. */

static struct {
    fuzz_wire_t arriving;
    int         send_error, recv_error;
} path;

static int fuzz_listen(uct_simple_socket_t *socket, uct_simple_address_t *address)
{
    return -1;
}

static int fuzz_connect(uct_simple_socket_t *socket, const uct_simple_address_t *address)
{
    fuzz_touch(address->bytes, address->length);
    errno = ENETUNREACH;
    return -1;
}

static ssize_t fuzz_send(uct_simple_socket_t *socket, const void *message, size_t length)
{
    FUZZ_CHECK((length > 0) && (length <= FUZZ_MAX_MESSAGE));
    fuzz_touch(message, length);
    errno = (fuzz_side.peer_socket < 0) ? EPIPE : path.send_error;
    return (errno != 0) ? -1 : (ssize_t)length;
}

static ssize_t fuzz_recv(uct_simple_socket_t *socket, void *buffer, size_t room)
{
    fuzz_blob_t message;

    if (path.arriving.count == 0) {
        errno = path.recv_error ?: EAGAIN;
        return (fuzz_side.peer_socket < 0) ? 0 : -1;
    }

    message = fuzz_wire_get(&path.arriving, 0);
    room    = ucs_min(room, message.length);
    memcpy(buffer, message.bytes, room);
    free(message.bytes);
    return room;
}

static ucs_config_field_t fuzz_no_fields[] = {{.name = NULL}};

static ucs_config_global_list_entry_t fuzz_no_settings = {
    .name = "", .table = fuzz_no_fields, .size = 1};

static const uct_simple_transport_t fuzz_transport = {.super       = {.name         = "fuzz",
                                                                      .dev_type     = UCT_DEVICE_TYPE_NET,
                                                                      .iface_config = &fuzz_no_settings,
                                                                      .iface_new = uct_simple_iface_new},
                                                      .max_message = FUZZ_MAX_MESSAGE,
                                                      .listen      = fuzz_listen,
                                                      .connect     = fuzz_connect,
                                                      .send        = fuzz_send,
                                                      .recv        = fuzz_recv};

/* Its peer. */

static void fuzz_dial(fuzz_input_t *input)
{
    uct_link_iface_t *iface                      = fuzz_side.iface;
    uct_path_t        paths[UCT_IFACE_PATHS_MAX] = {0};
    fuzz_blob_t       address                    = {0};

    fuzz_resize(&address, fuzz_number(input, 1));
    if (iface->ops->list_paths(iface, &fuzz_peer, address.bytes, address.length, paths) > 0) {
        uct_link_close(uct_link_connect(paths, &fuzz_peer, NULL, &fuzz_side));
    }
    free(address.bytes);
}

static void fuzz_arrive(fuzz_input_t *input, unsigned count)
{
    uint8_t type   = fuzz_number(input, 1);
    size_t  length = 1 + fuzz_length(input);

    while (count-- > 0) {
        fuzz_blob_t message = fuzz_copy(&type, 1);

        fuzz_resize(&message, length);
        fuzz_wire_put(&path.arriving, message);
    }
}

static void fuzz_step(fuzz_input_t *input, unsigned kind, unsigned detail)
{
    static const int errors[] = {0, EAGAIN, EINTR, ECONNRESET, EPIPE, EIO, 0, EAGAIN};

    if (kind < 3) {
        fuzz_arrive(input, 1 + 5 * detail);
    } else if (kind == 3) {
        fuzz_side_send(input);
    } else if (kind == 4) {
        path.send_error = errors[detail];
    } else if (kind == 5) {
        path.recv_error = errors[detail];
    } else if (kind == 6) {
        fuzz_dial(input);
    } else {
        fuzz_side_hang_up();
    }
}

void fuzz_addon_link(fuzz_input_t *input)
{
    uct_hello_data_t greeting = {0};

    memset(&path, 0, sizeof(path));
    fuzz_side_open(input, &fuzz_transport.super);
    ucs_store_le32(greeting.bytes, FUZZ_MAX_MESSAGE - (int16_t)fuzz_number(input, 2));
    fuzz_side_meet(input, &greeting);

    for (int steps = 0; fuzz_side_is_open() && (input->left > 0) && (steps < 64); ++steps) {
        unsigned step = fuzz_number(input, 1);

        fuzz_step(input, step % 8, step / 8 % 8);
        if (!(step & 128)) {
            fuzz_side_settle();
        }
    }

    fuzz_side_close();
    fuzz_wire_clear(&path.arriving);
}

/* A file that has only what is read of it: two segments of notes, with the add-on's last. */
typedef struct {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[2];
    Elf32_Nhdr       other;
    uct_addon_note_t note;
} fuzz_file_t;

static fuzz_blob_t fuzz_make_file(void)
{
    const fuzz_file_t file = {
        .header   = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3,
                               (sizeof(void *) == 8) ? ELFCLASS64 : ELFCLASS32},
                     .e_type  = ET_DYN,
                     .e_phoff = offsetof(fuzz_file_t, segments),
                     .e_phnum = 2},
        .segments = {{.p_type = PT_NOTE},
                     {.p_type   = PT_NOTE,
                      .p_offset = offsetof(fuzz_file_t, other),
                      .p_filesz = sizeof(file.other) + sizeof(file.note)}},
        .note     = {.head  = {sizeof(UCT_ADDON_NOTE_OWNER), sizeof(file.note), 1},
                     .owner = UCT_ADDON_NOTE_OWNER}};

    return fuzz_copy(&file, sizeof(file));
}

void fuzz_addon_file(fuzz_input_t *input)
{
    fuzz_blob_t       bytes = fuzz_make_file();
    uct_addon_note_t *note  = malloc(sizeof(*note));
    char              name[PATH_MAX];
    FILE             *file;

    fuzz_damage(input, &bytes);
    fuzz_damage(input, &bytes);
    snprintf(name, sizeof(name), "%s/addon.so", fuzz_folder());
    file = fopen(name, "w");
    FUZZ_CHECK((file != NULL) && (fwrite(bytes.bytes, 1, bytes.length, file) == bytes.length));
    fclose(file);

    if (uct_addon_read_note(name, note) == NULL) {
        FUZZ_CHECK(strcmp(note->owner, UCT_ADDON_NOTE_OWNER) == 0);
        FUZZ_CHECK(memchr(note->needs, '\0', sizeof(note->needs)) != NULL);
    }
    unlink(name);
    free(note);
    free(bytes.bytes);
}
