/*
 * The floor for shared memory: in-order delivery with no matching, requests or error handling.
 * BARE_COPY says how a message over 4 KiB moves:
 *   ring   two copies that overlap, through a ring (the default)
 *   cma    one copy, by the receiver, with process_vm_readv
 *   split  one copy, each side doing half of it at once
 */
#define _GNU_SOURCE
#include "link.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SLOTS = 256, INLINE = 56, CHUNKS = 32, CHUNK = 16384, LARGE = 4096 };

typedef struct {
    _Alignas(64) _Atomic uint64_t number;
    char data[INLINE];
} slot_t;

typedef struct {
    slot_t slots[SLOTS];
    _Alignas(128) _Atomic uint64_t consumed;
    _Alignas(4096) char chunks[CHUNKS][CHUNK];
} ring_t;

typedef struct {
    char  *buffer;
    size_t length;
    int    sending;
} transfer_t;

static ring_t  *out, *in;
static uint64_t sent, credit, received;
static pid_t    peer;
static enum { RING, CMA, SPLIT } copy;

int link_open(void)
{
    ring_t *rings =
        mmap(NULL, 2 * sizeof(ring_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *how  = getenv("BARE_COPY") ? getenv("BARE_COPY") : "ring";
    int         rank = pair_fork();
    pid_t       self = getpid();

    copy = strcmp(how, "cma") == 0 ? CMA : strcmp(how, "split") == 0 ? SPLIT : RING;
    out  = &rings[rank];
    in   = &rings[!rank];
    pair_swap(&self, sizeof(self), &peer, sizeof(peer));
    return rank;
}

static void push(const void *data, size_t length)
{
    slot_t *slot = &out->slots[sent % SLOTS];

    while (sent - credit >= (length <= INLINE ? SLOTS : CHUNKS)) {
        credit = atomic_load_explicit(&out->consumed, memory_order_acquire);
    }
    memcpy(length <= INLINE ? slot->data : out->chunks[sent % CHUNKS], data, length);
    atomic_store_explicit(&slot->number, ++sent, memory_order_release);
}

static void pop(void *data, size_t length)
{
    slot_t *slot = &in->slots[received % SLOTS];

    while (atomic_load_explicit(&slot->number, memory_order_acquire) != received + 1) {
    }
    memcpy(data, length <= INLINE ? slot->data : in->chunks[received % CHUNKS], length);
    if (++received % (CHUNKS / 4) == 0) {
        atomic_store_explicit(&in->consumed, received, memory_order_release);
    }
}

static void copy_directly(const transfer_t *t)
{
    size_t       first  = copy == SPLIT ? t->length / 2 : t->length;
    size_t       offset = t->sending ? first : 0;
    size_t       length = t->sending ? t->length - first : first;
    char        *remote;
    struct iovec here, there;

    push(&t->buffer, sizeof(t->buffer));
    pop(&remote, sizeof(remote));
    here  = (struct iovec){t->buffer + offset, length};
    there = (struct iovec){remote + offset, length};
    if (length > 0 && (t->sending ? process_vm_writev : process_vm_readv)(peer, &here, 1, &there, 1,
                                                                          0) != (ssize_t)length) {
        fail("cross-memory attach: %m");
    }
    push(&remote, sizeof(remote));
    pop(&remote, sizeof(remote));
}

static void move(const transfer_t *t)
{
    if (copy != RING && t->length > LARGE) {
        copy_directly(t);
        return;
    }
    for (size_t at = 0; at < t->length; at += CHUNK) {
        size_t length = t->length - at < CHUNK ? t->length - at : CHUNK;

        t->sending ? push(t->buffer + at, length) : pop(t->buffer + at, length);
    }
}

void link_send(link_op_t *op, const void *buffer, size_t length, int tag)
{
    (void)tag;
    move(&(transfer_t){(char *)buffer, length, 1});
    op->done = 1;
}

void link_recv(link_op_t *op, void *buffer, size_t length, int tag, int any_source)
{
    (void)tag, (void)any_source;
    memcpy(op->opaque, &(transfer_t){buffer, length, 0}, sizeof(transfer_t));
    op->done = 0;
}

void link_wait(link_op_t *op)
{
    transfer_t transfer;

    if (!op->done) {
        move(memcpy(&transfer, op->opaque, sizeof(transfer)));
    }
}

void link_close(void)
{
    pair_join();
}
