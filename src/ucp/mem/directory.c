/* Keeps and reads a directory: a hash table with chains, which peers read without a lock. */
#include "directory.h"

#include <uct/link/copy.h>
#include <ucs/debug/log.h>
#include <ucs/memory/memfd.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    UCP_DIRECTORY_BUCKET_BITS = 13,
    UCP_DIRECTORY_MAX_SLOTS   = 256 * 1024, /* only those that are used take memory */
    UCP_DIRECTORY_PINS        = 256,
    UCP_DIRECTORY_FIND_TRIES  = 100,
    UCP_DIRECTORY_MIN_PAUSE   = 20, /* in microseconds, between two looks at a pin */
    UCP_DIRECTORY_MAX_PAUSE   = 5000
};

#define UCP_DIRECTORY_PIN_PATIENCE (10 * UCS_NSEC_PER_SEC)

typedef struct {
    ucp_listing_t listing; /* its stamp is 0 while it is being written, and once it is revoked */
    uint64_t      pinners; /* a peer sets the bit of its pin's number, modulo 64 */
    uint32_t      next;    /* in the bucket or among the free; 0 at the end */
} UCS_V_ALIGNED(64) ucp_directory_entry_t;

/* The mutex is robust, so the kernel tells of a holder's death, whatever its namespace. */
typedef struct {
    pthread_mutex_t mutex;
    uint32_t        slot; /* of the region that its holder is writing to, or 0 */
    uint32_t        pid;
} UCS_V_ALIGNED(64) ucp_directory_pin_t;

struct ucp_directory_file {
    uint32_t counted;      /* in every region */
    uint32_t has_counters; /* in any */
    uint32_t has_omitted;  /* a region, so a key that is not here may still be good */

    uint64_t num_removed  UCS_V_ALIGNED(64);
    ucp_directory_pin_t   pins[UCP_DIRECTORY_PINS];
    uint32_t              buckets[1 << UCP_DIRECTORY_BUCKET_BITS];
    ucp_directory_entry_t entries[]; /* the first is not used */
};

typedef struct ucp_directory_file ucp_directory_file_t;

static size_t ucp_directory_size(uint32_t num_slots)
{
    return sizeof(ucp_directory_file_t) + (size_t)num_slots * sizeof(ucp_directory_entry_t);
}

static uint32_t ucp_directory_slots_in(size_t size)
{
    return (size < ucp_directory_size(2))
               ? 0
               : ucs_min((size - ucp_directory_size(0)) / sizeof(ucp_directory_entry_t),
                         (size_t)UCP_DIRECTORY_MAX_SLOTS);
}

/* Programs that choose their keys mostly count up. */
static uint32_t *ucp_directory_bucket(const ucp_directory_view_t *view, uint64_t key)
{
    return &view->file
                ->buckets[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - UCP_DIRECTORY_BUCKET_BITS)];
}

/* A number that is out of range leads to the unused entry. */
static ucp_directory_entry_t *ucp_directory_entry(const ucp_directory_view_t *view, uint32_t slot)
{
    return &view->file->entries[(slot < view->num_slots) ? slot : 0];
}

static int ucp_directory_try_lock(ucp_directory_pin_t *pin)
{
    int error = pthread_mutex_trylock(&pin->mutex);

    return ((error == EOWNERDEAD) ? pthread_mutex_consistent(&pin->mutex) : error) == 0;
}

int ucp_directory_attach(ucp_directory_view_t *view, int fd)
{
    struct stat info;

    view->num_slots = (fstat(fd, &info) == 0) ? ucp_directory_slots_in(info.st_size) : 0;
    if ((view->num_slots == 0) ||
        (ucs_memfd_map(fd, ucp_directory_size(view->num_slots), (void **)&view->file) != UCS_OK)) {
        return 0;
    }

    /* A core dump would fill in every page of it. */
    madvise(view->file, ucp_directory_size(view->num_slots), MADV_DONTDUMP);
    return 1;
}

void ucp_directory_detach(ucp_directory_view_t *view)
{
    if (view->file != NULL) {
        munmap(view->file, ucp_directory_size(view->num_slots));
        view->file = NULL;
    }
}

/* The owner's side. */

void ucp_directory_init(ucp_directory_t *directory)
{
    *directory = (ucp_directory_t){.fd = -1, .fork_generation = ucs_fork_generation()};
}

void ucp_directory_cleanup(ucp_directory_t *directory)
{
    ucp_directory_detach(&directory->view);
    ucs_fd_close(&directory->fd);
}

/* A forked child shares the file with its parent, and must leave it alone. */
static int ucp_directory_is_inherited(const ucp_directory_t *directory)
{
    return directory->fork_generation != ucs_fork_generation();
}

static int ucp_directory_create(ucp_directory_t *directory)
{
    size_t              size = ucp_directory_size(ucp_directory_slots_in(ucs_memfd_max_size()));
    pthread_mutexattr_t robust;
    int                 fd = -1;

    if ((ucs_memfd_create(UCT_DIRECTORY_NAME, size, &fd) != UCS_OK) ||
        !ucp_directory_attach(&directory->view, fd)) {
        ucs_diag("local peers' puts and gets will wait for this process's progress, as it cannot "
                 "create the shared list of its regions: %s",
                 ucs_sys_strerror(errno));
        ucs_fd_close(&fd);
        return 0;
    }

    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    for (unsigned i = 0; i < UCP_DIRECTORY_PINS; ++i) {
        pthread_mutex_init(&directory->view.file->pins[i].mutex, &robust);
    }
    pthread_mutexattr_destroy(&robust);

    directory->view.file->counted     = directory->counted;
    directory->view.file->has_omitted = directory->has_omitted;
    ucs_store_release(&directory->fd, fd);
    return 1;
}

static uint32_t ucp_directory_take_slot(ucp_directory_t *directory)
{
    uint32_t slot = directory->first_free;

    if (slot != 0) {
        directory->first_free = ucp_directory_entry(&directory->view, slot)->next;
        return slot;
    }
    return (directory->last_used + 1 < directory->view.num_slots) ? ++directory->last_used : 0;
}

uint32_t ucp_directory_add(ucp_directory_t *directory, const ucp_listing_t *listing)
{
    ucp_directory_view_t  *view = &directory->view;
    ucp_directory_entry_t *entry;
    uint32_t               slot, *bucket;

    if (ucp_directory_is_inherited(directory) ||
        ((view->file == NULL) && !ucp_directory_create(directory))) {
        directory->has_omitted = 1;
        return 0;
    }

    slot = ucp_directory_take_slot(directory);
    if (slot == 0) {
        ucs_store_relaxed(&view->file->has_omitted, 1);
        return 0;
    }

    entry               = ucp_directory_entry(view, slot);
    bucket              = ucp_directory_bucket(view, listing->key);
    entry->listing      = *listing;
    entry->listing.slot = slot;
    ucs_store_release(&entry->next, *bucket);

    /* Both pair with the loads in ucp_directory_search(). */
    ucs_store_release(&entry->listing.stamp, ++directory->last_stamp);
    ucs_store_release(bucket, slot);
    return slot;
}

void ucp_directory_count(ucp_directory_t *directory, uint32_t slot, unsigned rights)
{
    ucp_directory_file_t *file = directory->view.file;

    directory->counted |= (slot == 0) ? rights : 0;
    if ((file != NULL) && !ucp_directory_is_inherited(directory)) {
        ucs_store_relaxed(&file->counted, directory->counted);
        ucs_store_relaxed(&file->has_counters, 1);
        __atomic_fetch_or(&ucp_directory_entry(&directory->view, slot)->listing.counted, rights,
                          __ATOMIC_SEQ_CST);
    }
}

int ucp_directory_has_stamp(const ucp_directory_t *directory, uint32_t slot, uint64_t stamp)
{
    return (slot != 0) && (stamp != 0) &&
           (ucs_load_relaxed(&ucp_directory_entry(&directory->view, slot)->listing.stamp) == stamp);
}

/* A deadline would let the write land in memory that holds something else by then. */
static void ucp_directory_await_pin(ucp_directory_pin_t *pin, uint32_t slot)
{
    ucs_time_t warn_at = 0;
    unsigned   pause   = UCP_DIRECTORY_MIN_PAUSE;

    while (__atomic_load_n(&pin->slot, __ATOMIC_SEQ_CST) == slot) {
        if (ucp_directory_try_lock(pin)) {
            ucs_store_relaxed(&pin->slot, 0); /* its holder has died, or has just finished */
            pthread_mutex_unlock(&pin->mutex);
            return;
        }

        warn_at = warn_at ?: (ucs_time_now() + UCP_DIRECTORY_PIN_PATIENCE);
        if (ucs_time_now() >= warn_at) {
            warn_at = UCS_TIME_INFINITY;
            ucs_warn("unmapping a region has waited %g s for process %u, which is stopped while "
                     "writing to it; still waiting. Resume that process, or end it",
                     ucs_time_to_sec(UCP_DIRECTORY_PIN_PATIENCE), ucs_load_relaxed(&pin->pid));
        }
        usleep(pause);
        pause = ucs_min(pause + pause / 4, (unsigned)UCP_DIRECTORY_MAX_PAUSE);
    }
}

/* Sequential consistency, with ucp_directory_pin(): one of the two sees the other's stores. */
void ucp_directory_revoke(ucp_directory_t *directory, uint32_t slot)
{
    ucp_directory_entry_t *entry = ucp_directory_entry(&directory->view, slot);

    if (ucp_directory_is_inherited(directory)) {
        return;
    }

    __atomic_store_n(&entry->listing.stamp, 0, __ATOMIC_SEQ_CST);
    for (uint64_t bits = __atomic_exchange_n(&entry->pinners, 0, __ATOMIC_SEQ_CST); bits != 0;
         bits &= bits - 1) {
        for (unsigned pin = __builtin_ctzll(bits); pin < UCP_DIRECTORY_PINS; pin += 64) {
            ucp_directory_await_pin(&directory->view.file->pins[pin], slot);
        }
    }
}

void ucp_directory_remove(ucp_directory_t *directory, uint32_t slot)
{
    ucp_directory_view_t  *view  = &directory->view;
    ucp_directory_entry_t *entry = ucp_directory_entry(view, slot);
    uint32_t              *from;

    if (ucp_directory_is_inherited(directory)) {
        return;
    }

    from = ucp_directory_bucket(view, entry->listing.key);
    for (uint32_t left = view->num_slots; (*from != slot) && (*from != 0) && (left > 0); --left) {
        from = &ucp_directory_entry(view, *from)->next;
    }
    ucs_store_release(from, entry->next);

    /* A peer that is at this entry is about to be led astray, and learns of that from the count. */
    ucs_store_release(&view->file->num_removed, view->file->num_removed + 1);
    ucs_store_release(&entry->next, directory->first_free);
    directory->first_free = slot;
}

/* A peer's side. */

int ucp_directory_is_current(const ucp_directory_view_t *view, const ucp_listing_t *listing)
{
    ucs_fence_full(); /* the stamp is read last; pairs with the store in ucp_directory_revoke() */
    return ucs_load_relaxed(&ucp_directory_entry(view, listing->slot)->listing.stamp) ==
           listing->stamp;
}

static int ucp_directory_search(const ucp_directory_view_t *view, uint64_t key,
                                ucp_listing_t *listing)
{
    uint32_t slot = ucs_load_acquire(ucp_directory_bucket(view, key));

    for (uint32_t left = view->num_slots; (slot != 0) && (left > 0); --left) {
        const ucp_directory_entry_t *entry = ucp_directory_entry(view, slot);
        uint64_t                     stamp = ucs_load_acquire(&entry->listing.stamp);

        if ((stamp != 0) && (ucs_load_relaxed(&entry->listing.key) == key)) {
            *listing       = entry->listing;
            listing->slot  = slot;
            listing->stamp = stamp;
            if (ucp_directory_is_current(view, listing)) {
                return 1;
            }
        }
        slot = ucs_load_acquire(&entry->next);
    }
    return 0;
}

ucs_status_t ucp_directory_find(const ucp_directory_view_t *view, uint64_t key,
                                ucp_listing_t *listing)
{
    const ucp_directory_file_t *file = view->file;

    for (unsigned i = 0; i < UCP_DIRECTORY_FIND_TRIES; ++i) {
        uint64_t num_removed = ucs_load_acquire(&file->num_removed);

        if (ucp_directory_search(view, key, listing)) {
            listing->counted |= ucs_load_relaxed(&file->counted);
            return UCS_OK;
        }
        if (ucs_load_acquire(&file->num_removed) == num_removed) {
            return ucs_load_relaxed(&file->has_omitted) ? UCS_ERR_UNSUPPORTED
                                                        : UCS_ERR_INVALID_ADDR;
        }
    }
    return UCS_ERR_UNSUPPORTED;
}

int ucp_directory_has_counters(const ucp_directory_view_t *view)
{
    return ucs_load_relaxed(&view->file->has_counters) || ucs_load_relaxed(&view->file->counted);
}

ucs_status_t ucp_directory_pin(const ucp_directory_view_t *view, const ucp_listing_t *listing,
                               unsigned pid, unsigned *pin_p)
{
    ucp_directory_entry_t *entry = ucp_directory_entry(view, listing->slot);

    /* A process mostly gets the same pin, which stays in its cache. */
    for (unsigned i = 0; i < UCP_DIRECTORY_PINS; ++i) {
        unsigned             number = (pid + i) % UCP_DIRECTORY_PINS;
        ucp_directory_pin_t *pin    = &view->file->pins[number];

        if (!ucp_directory_try_lock(pin)) {
            continue;
        }

        ucs_store_relaxed(&pin->pid, pid);
        __atomic_store_n(&pin->slot, listing->slot, __ATOMIC_SEQ_CST);
        if (!(__atomic_load_n(&entry->pinners, __ATOMIC_SEQ_CST) & UCS_BIT(number % 64))) {
            __atomic_fetch_or(&entry->pinners, UCS_BIT(number % 64), __ATOMIC_SEQ_CST);
        }
        if (__atomic_load_n(&entry->listing.stamp, __ATOMIC_SEQ_CST) != listing->stamp) {
            ucp_directory_unpin(view, number);
            return UCS_ERR_INVALID_ADDR;
        }

        *pin_p = number;
        return UCS_OK;
    }
    return UCS_ERR_UNSUPPORTED;
}

void ucp_directory_unpin(const ucp_directory_view_t *view, unsigned pin)
{
    ucs_store_release(&view->file->pins[pin].slot, 0); /* to ucp_directory_await_pin() */
    pthread_mutex_unlock(&view->file->pins[pin].mutex);
}
