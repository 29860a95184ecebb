/* Totals, by name, of the blocks that a program reports. One lock guards them. */
#include <ucs/debug/memtrack.h>

#include <ucs/debug/log.h>
#include <ucs/sys/string.h>

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

typedef struct {
    char   name[64]; /* longer names that begin alike share an account */
    size_t blocks;
    size_t bytes;
    size_t peak_bytes;
} ucs_memtrack_account_t;

typedef struct {
    uintptr_t               address;
    size_t                  size;
    ucs_memtrack_account_t *account;
} ucs_memtrack_block_t;

static pthread_once_t  ucs_memtrack_once  = PTHREAD_ONCE_INIT;
static pthread_mutex_t ucs_memtrack_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Trees of tsearch(3). An account outlives its blocks, to keep its peak. */
static void *ucs_memtrack_accounts;
static void *ucs_memtrack_blocks;

static void ucs_memtrack_lock(void)
{
    pthread_mutex_lock(&ucs_memtrack_mutex);
}

static void ucs_memtrack_unlock(void)
{
    pthread_mutex_unlock(&ucs_memtrack_mutex);
}

static void ucs_memtrack_guard_forks(void)
{
    pthread_atfork(ucs_memtrack_lock, ucs_memtrack_unlock, ucs_memtrack_unlock);
}

static int ucs_memtrack_compare_accounts(const void *a, const void *b)
{
    const ucs_memtrack_account_t *x = a, *y = b;

    return strcmp(x->name, y->name);
}

static int ucs_memtrack_compare_blocks(const void *a, const void *b)
{
    const ucs_memtrack_block_t *x = a, *y = b;

    return (x->address > y->address) - (x->address < y->address);
}

/* Returns the tree's item that equals key, adding a copy of key if there is none; or NULL. */
static void *ucs_memtrack_intern(void **tree, const void *key, size_t size,
                                 int (*compare)(const void *, const void *))
{
    void **node = tfind(key, tree, compare);
    void  *item;

    if (node != NULL) {
        return *node;
    }

    item = malloc(size);
    if ((item != NULL) && (tsearch(memcpy(item, key, size), tree, compare) == NULL)) {
        free(item);
        return NULL;
    }
    return item;
}

static void ucs_memtrack_log(const ucs_memtrack_account_t *account)
{
    ucs_debug("memory for '%s': %zu bytes in %zu blocks, at most %zu bytes so far", account->name,
              account->bytes, account->blocks, account->peak_bytes);
}

void ucs_memtrack_allocated(void *ptr, size_t size, const char *name)
{
    ucs_memtrack_block_t   block  = {.address = (uintptr_t)ptr, .size = size};
    ucs_memtrack_account_t totals = {0};

    if (ptr == NULL) {
        return;
    }

    ucs_memtrack_releasing(ptr);
    ucs_strncpy_safe(totals.name, (name != NULL) ? name : "", sizeof(totals.name));

    ucs_memtrack_lock();
    block.account = ucs_memtrack_intern(&ucs_memtrack_accounts, &totals, sizeof(totals),
                                        ucs_memtrack_compare_accounts);
    if ((block.account == NULL) || (ucs_memtrack_intern(&ucs_memtrack_blocks, &block, sizeof(block),
                                                        ucs_memtrack_compare_blocks) == NULL)) {
        ucs_memtrack_unlock();
        ucs_diag("out of memory: %zu bytes for '%s' go uncounted", size, totals.name);
        return;
    }

    block.account->blocks += 1;
    block.account->bytes += size;
    if (block.account->bytes > block.account->peak_bytes) {
        block.account->peak_bytes = block.account->bytes;
    }
    totals = *block.account;
    ucs_memtrack_unlock();

    ucs_memtrack_log(&totals); /* unlocked, since a log handler may report memory too */
}

void ucs_memtrack_releasing(void *ptr)
{
    const ucs_memtrack_block_t key = {.address = (uintptr_t)ptr};
    ucs_memtrack_block_t     **node, *block;
    ucs_memtrack_account_t     totals;

    pthread_once(&ucs_memtrack_once, ucs_memtrack_guard_forks);

    ucs_memtrack_lock();
    node = tfind(&key, &ucs_memtrack_blocks, ucs_memtrack_compare_blocks);
    if (node == NULL) {
        ucs_memtrack_unlock();
        return;
    }

    block = *node;
    tdelete(&key, &ucs_memtrack_blocks, ucs_memtrack_compare_blocks);
    block->account->blocks -= 1;
    block->account->bytes -= block->size;
    totals = *block->account;
    ucs_memtrack_unlock();

    free(block);
    ucs_memtrack_log(&totals);
}
