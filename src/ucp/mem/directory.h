/* A context's directory lists its regions by key, in a memory file that its local peers map. There
 * a peer checks an access without the owner's help, before it copies the bytes itself.
 *
 * Each listing has a stamp that is never used again, and loses it when the region is destroyed. A
 * reader looks at the stamp after its copy. A writer pins the region for the time of one copy, and
 * the region's destruction waits for that. The owner never takes a lock that a peer waits for. */
#ifndef UCP_DIRECTORY_H
#define UCP_DIRECTORY_H

#include <ucp/config/types.h>

BEGIN_C_DECLS

/* What a peer learns of a region. */
typedef struct {
    uint64_t key;
    uint64_t address, length; /* of its extent */
    uint64_t memory;          /* its first byte or, with several buffers, their ucp_dt_iov_t */
    uint16_t num_buffers;
    uint8_t  rights;
    uint8_t  counted; /* the rights whose use the owner counts, and so has to serve */
    uint32_t slot;    /* never 0 */
    uint64_t stamp;
} ucp_listing_t;

/* A mapping of a directory, the owner's or a peer's. */
typedef struct {
    struct ucp_directory_file *file; /* or NULL */
    uint32_t                   num_slots;
} ucp_directory_view_t;

/* The owner's side. The caller serializes the calls, but for ucp_directory_revoke(). */

typedef struct {
    int                  fd; /* -1 until the first region. Peers read it from this process */
    ucp_directory_view_t view;
    uint32_t             last_used, first_free; /* slots */
    uint64_t             last_stamp;
    unsigned             counted;
    int                  has_omitted;
    unsigned             fork_generation;
} ucp_directory_t;

void ucp_directory_init(ucp_directory_t *directory);
void ucp_directory_cleanup(ucp_directory_t *directory);

/* The listing's stamp must be 0. Returns its slot, or 0 if there is no room: the owner then serves
 * that region. */
uint32_t ucp_directory_add(ucp_directory_t *directory, const ucp_listing_t *listing);

/* Has peers leave the accesses that need these rights to the owner: those to one region or, with
 * the slot 0, to all. */
void ucp_directory_count(ucp_directory_t *directory, uint32_t slot, unsigned rights);

/* Whether the listing in a slot, which may be 0, has that stamp. Any thread may ask. */
int ucp_directory_has_stamp(const ucp_directory_t *directory, uint32_t slot, uint64_t stamp);

/* The two steps that end a listing. After the first, no peer writes to the region. It blocks while
 * one is in the middle of a copy, and warns if that lasts. It may be repeated. */
void ucp_directory_revoke(ucp_directory_t *directory, uint32_t slot);
void ucp_directory_remove(ucp_directory_t *directory, uint32_t slot);

/* A peer's side. The owner's bytes are not trusted to make sense. */

/* Returns whether the file has been mapped. The descriptor is not needed afterwards. */
int  ucp_directory_attach(ucp_directory_view_t *view, int fd);
void ucp_directory_detach(ucp_directory_view_t *view);

/* UCS_ERR_INVALID_ADDR: no region has that key. UCS_ERR_UNSUPPORTED: only the owner can tell. */
ucs_status_t ucp_directory_find(const ucp_directory_view_t *view, uint64_t key,
                                ucp_listing_t *listing);

/* Whether the owner counts the accesses to any region. */
int ucp_directory_has_counters(const ucp_directory_view_t *view);

/* Whether the region has been there during all that this thread has read so far. */
int ucp_directory_is_current(const ucp_directory_view_t *view, const ucp_listing_t *listing);

/* Keeps the region until the same thread calls the second, or ends. UCS_ERR_INVALID_ADDR: it has
 * gone. UCS_ERR_UNSUPPORTED: every pin is in use. */
ucs_status_t ucp_directory_pin(const ucp_directory_view_t *view, const ucp_listing_t *listing,
                               unsigned pid, unsigned *pin_p);
void         ucp_directory_unpin(const ucp_directory_view_t *view, unsigned pin);

END_C_DECLS

#endif
