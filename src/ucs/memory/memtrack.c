/* Totals, by name, of the blocks that a program reports. One lock guards them. */
#include <ucs/debug/memtrack.h>

#include <ucs/datastruct/hash.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

#include <pthread.h>
#include <stdlib.h>

/* An account outlives its blocks, to keep its peak. */
typedef struct ucs_memtrack_account {
    struct ucs_memtrack_account *next;
    char                         name[64]; /* longer names that begin alike share an account */
    size_t                       blocks;
    size_t                       bytes;
    size_t                       peak_bytes;
} ucs_memtrack_account_t;

typedef struct {
    ucs_hash_elem_t         elem; /* keyed by address */
    size_t                  size;
    ucs_memtrack_account_t *account;
} ucs_memtrack_block_t;

static pthread_once_t          ucs_memtrack_once  = PTHREAD_ONCE_INIT;
static pthread_mutex_t         ucs_memtrack_mutex = PTHREAD_MUTEX_INITIALIZER;
static ucs_memtrack_account_t *ucs_memtrack_accounts;
static ucs_hash_t              ucs_memtrack_blocks;

static void ucs_memtrack_lock(void)
{
    pthread_mutex_lock(&ucs_memtrack_mutex);
}

static void ucs_memtrack_unlock(void)
{
    pthread_mutex_unlock(&ucs_memtrack_mutex);
}

static void ucs_memtrack_init(void)
{
    ucs_hash_init(&ucs_memtrack_blocks);
    pthread_atfork(ucs_memtrack_lock, ucs_memtrack_unlock, ucs_memtrack_unlock);
}

/* Finds the account, or makes it. NULL without memory. */
static ucs_memtrack_account_t *ucs_memtrack_account(const char *name)
{
    ucs_memtrack_account_t **link = &ucs_memtrack_accounts;

    while ((*link != NULL) && (strncmp((*link)->name, name, sizeof((*link)->name) - 1) != 0)) {
        link = &(*link)->next;
    }
    if ((*link == NULL) && ((*link = calloc(1, sizeof(**link))) != NULL)) {
        ucs_strncpy_safe((*link)->name, name, sizeof((*link)->name));
    }
    return *link;
}

/* Unlocks first, since a log handler may report memory too. */
static void ucs_memtrack_unlock_and_log(ucs_memtrack_account_t totals)
{
    ucs_memtrack_unlock();
    ucs_debug("memory for '%s': %zu bytes in %zu blocks, at most %zu bytes so far", totals.name,
              totals.bytes, totals.blocks, totals.peak_bytes);
}

void ucs_memtrack_allocated(void *ptr, size_t size, const char *name)
{
    ucs_memtrack_account_t *account;
    ucs_memtrack_block_t   *block;

    if (ptr == NULL) {
        return;
    }

    ucs_memtrack_releasing(ptr);
    ucs_memtrack_lock();
    account = ucs_memtrack_account(name ?: "");
    block   = (account != NULL) ? malloc(sizeof(*block)) : NULL;
    if (block == NULL) {
        ucs_memtrack_unlock();
        ucs_diag("out of memory: %zu bytes for '%s' go uncounted", size, name ?: "");
        return;
    }

    *block = (ucs_memtrack_block_t){.elem.key = (uintptr_t)ptr, .size = size, .account = account};
    ucs_hash_insert(&ucs_memtrack_blocks, &block->elem);
    account->blocks += 1;
    account->bytes += size;
    account->peak_bytes = ucs_max(account->peak_bytes, account->bytes);
    ucs_memtrack_unlock_and_log(*account);
}

void ucs_memtrack_releasing(void *ptr)
{
    ucs_memtrack_block_t *block;
    ucs_hash_elem_t      *elem;

    pthread_once(&ucs_memtrack_once, ucs_memtrack_init);
    ucs_memtrack_lock();
    elem = ucs_hash_find(&ucs_memtrack_blocks, (uintptr_t)ptr);
    if (elem == NULL) {
        ucs_memtrack_unlock();
        return;
    }

    block = ucs_container_of(elem, ucs_memtrack_block_t, elem);
    ucs_hash_remove(&ucs_memtrack_blocks, elem);
    block->account->blocks -= 1;
    block->account->bytes -= block->size;
    ucs_memtrack_unlock_and_log(*block->account);
    free(block);
}

void *ucs_malloc(size_t size, const char *name)
{
    void *ptr = malloc(size);

    ucs_memtrack_allocated(ptr, size, name);
    return ptr;
}

void ucs_free(void *ptr)
{
    ucs_memtrack_releasing(ptr);
    free(ptr);
}
