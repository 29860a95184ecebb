/* Allocates host memory by the first of a list of methods that works. Any thread may call it. */
#include "iface.h"

#include <uct/md/md.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { UCT_HUGE_PAGE_SHIFT = 21, UCT_HUGE_PAGE_SIZE = 1 << UCT_HUGE_PAGE_SHIFT };

/* The parameters, with defaults for those left out. */
typedef struct {
    size_t          length;
    void           *address;
    int             is_fixed;
    const uct_md_h *mds;
    unsigned        num_mds;
} uct_mem_request_t;

const char *uct_alloc_method_names[] = {
    [UCT_ALLOC_METHOD_THP] = "thp",   [UCT_ALLOC_METHOD_MD] = "md",
    [UCT_ALLOC_METHOD_HEAP] = "heap", [UCT_ALLOC_METHOD_MMAP] = "mmap",
    [UCT_ALLOC_METHOD_HUGE] = "huge", [UCT_ALLOC_METHOD_LAST] = NULL};

static ucs_status_t uct_mem_alloc_segment(const uct_mem_request_t *request,
                                          uct_allocated_memory_t  *mem)
{
    uct_memh_t *memh = malloc(sizeof(*memh));

    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *memh = (uct_memh_t){.address = request->is_fixed ? request->address : NULL,
                         .length  = request->length};
    for (unsigned i = 0; i < request->num_mds; ++i) {
        uct_md_h md = request->mds[i];

        if ((md->component->segment_ops != NULL) &&
            (uct_memh_alloc_segment(memh, md->component, md->config) == UCS_OK)) {
            mem->address = memh->address;
            mem->length  = memh->segment->length;
            mem->md      = md;
            mem->memh    = memh;
            return UCS_OK;
        }
    }
    free(memh);
    return UCS_ERR_UNSUPPORTED;
}

static ucs_status_t uct_mem_alloc_heap(const uct_mem_request_t *request, size_t alignment,
                                       uct_allocated_memory_t *mem)
{
    if (request->is_fixed) {
        return UCS_ERR_UNSUPPORTED;
    }

    mem->length  = ucs_align_up(request->length, alignment);
    mem->address = aligned_alloc(alignment, mem->length);
    return (mem->address != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t uct_mem_alloc_thp(const uct_mem_request_t *request, uct_allocated_memory_t *mem)
{
    ucs_status_t status = uct_mem_alloc_heap(request, UCT_HUGE_PAGE_SIZE, mem);

    if ((status == UCS_OK) && (madvise(mem->address, mem->length, MADV_HUGEPAGE) != 0)) {
        free(mem->address);
        return UCS_ERR_UNSUPPORTED;
    }
    return status;
}

static ucs_status_t uct_mem_alloc_pages(const uct_mem_request_t *request, size_t page_size,
                                        int flags, uct_allocated_memory_t *mem)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | (request->is_fixed ? MAP_FIXED : 0);
    mem->length  = ucs_align_up(request->length, page_size);
    mem->address = mmap(request->address, mem->length, PROT_READ | PROT_WRITE, flags, -1, 0);
    return (mem->address != MAP_FAILED) ? UCS_OK : ucs_sys_error(errno);
}

static ucs_status_t uct_mem_alloc_by(uct_alloc_method_t method, const uct_mem_request_t *request,
                                     uct_allocated_memory_t *mem)
{
    /* Huge pages must not more than double the size, nor replace more than was asked for. */
    int suits_huge_pages = request->is_fixed ? ((request->length % UCT_HUGE_PAGE_SIZE) == 0)
                                             : (request->length >= (UCT_HUGE_PAGE_SIZE / 2));

    *mem = (uct_allocated_memory_t){.method     = method,
                                    .mem_type   = UCS_MEMORY_TYPE_HOST,
                                    .sys_device = UCS_SYS_DEVICE_ID_UNKNOWN};

    switch (method) {
    case UCT_ALLOC_METHOD_MD:
        return uct_mem_alloc_segment(request, mem);
    case UCT_ALLOC_METHOD_HEAP:
        return uct_mem_alloc_heap(request, UCS_CACHE_LINE, mem);
    case UCT_ALLOC_METHOD_MMAP:
        return uct_mem_alloc_pages(request, ucs_get_page_size(), 0, mem);
    case UCT_ALLOC_METHOD_THP:
        return suits_huge_pages ? uct_mem_alloc_thp(request, mem) : UCS_ERR_UNSUPPORTED;
    case UCT_ALLOC_METHOD_HUGE:
        return suits_huge_pages
                   ? uct_mem_alloc_pages(request, UCT_HUGE_PAGE_SIZE,
                                         MAP_HUGETLB | (UCT_HUGE_PAGE_SHIFT << MAP_HUGE_SHIFT), mem)
                   : UCS_ERR_UNSUPPORTED;
    default:
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t uct_mem_alloc(size_t length, const uct_alloc_method_t *methods, unsigned num_methods,
                           const uct_mem_alloc_params_t *params, uct_allocated_memory_t *mem)
{
    uint64_t        mask  = params->field_mask;
    unsigned        flags = (mask & UCT_MEM_ALLOC_PARAM_FIELD_FLAGS) ? params->flags : 0;
    const char     *name  = (mask & UCT_MEM_ALLOC_PARAM_FIELD_NAME) ? params->name : NULL;
    ucs_log_level_t level =
        (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_ERROR;
    const uct_mem_request_t request = {
        .length   = length,
        .address  = (mask & UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS) ? params->address : NULL,
        .is_fixed = (flags & UCT_MD_MEM_FLAG_FIXED) != 0,
        .mds      = (mask & UCT_MEM_ALLOC_PARAM_FIELD_MDS) ? params->mds.mds : NULL,
        .num_mds  = (mask & UCT_MEM_ALLOC_PARAM_FIELD_MDS) ? params->mds.count : 0};
    ucs_status_t status = UCS_ERR_INVALID_PARAM;
    const char  *cause;
    unsigned     i;

    if ((mask & UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE) && (params->mem_type != UCS_MEMORY_TYPE_HOST)) {
        status = UCS_ERR_UNSUPPORTED;
        cause  = "Weft supports host memory only, not GPU memory";
    } else if ((length == 0) || (length > PTRDIFF_MAX)) {
        cause = "the length must be above 0 and below half of the address space";
    } else if (num_methods == 0) {
        cause = "the list of methods is empty";
    } else if (request.is_fixed && ((request.address == NULL) ||
                                    (((uintptr_t)request.address % ucs_get_page_size()) != 0))) {
        cause = "a fixed address must be given, and be a multiple of the page size";
    } else {
        for (i = 0; i < num_methods; ++i) {
            if (uct_mem_alloc_by(methods[i], &request, mem) == UCS_OK) {
                return UCS_OK;
            }
        }
        status = UCS_ERR_NO_MEMORY;
        cause  = "none of the methods could provide it; ask for less, or add the mmap method";
    }

    ucs_log(level, "cannot allocate %zu bytes for %s: %s", length,
            (name != NULL) ? name : "the program", cause);
    return status;
}

ucs_status_t uct_mem_free(const uct_allocated_memory_t *mem)
{
    switch (mem->method) {
    case UCT_ALLOC_METHOD_MD:
        uct_memh_cleanup(mem->memh);
        free(mem->memh);
        return UCS_OK;
    case UCT_ALLOC_METHOD_HEAP:
    case UCT_ALLOC_METHOD_THP:
        free(mem->address);
        return UCS_OK;
    case UCT_ALLOC_METHOD_MMAP:
    case UCT_ALLOC_METHOD_HUGE:
        return (munmap(mem->address, mem->length) == 0) ? UCS_OK : ucs_sys_error(errno);
    default:
        ucs_error("cannot free %p: its record is not from uct_mem_alloc()", mem->address);
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t uct_iface_mem_alloc(uct_iface_h iface, size_t length, unsigned flags, const char *name,
                                 uct_allocated_memory_t *mem)
{
    static const uct_alloc_method_t methods[] = {UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_THP,
                                                 UCT_ALLOC_METHOD_MMAP};
    uct_md_h                        md        = uct_am_iface(iface)->md;
    const uct_mem_alloc_params_t    params    = {.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                                                               UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                                                               UCT_MEM_ALLOC_PARAM_FIELD_NAME,
                                                 .flags = flags,
                                                 .mds   = {&md, 1},
                                                 .name  = name};
    ucs_status_t                    status;

    status = uct_mem_alloc(length, methods, ucs_static_array_size(methods), &params, mem);
    if ((status != UCS_OK) || (mem->method == UCT_ALLOC_METHOD_MD)) {
        return status;
    }

    mem->md = md;
    status  = uct_md_mem_reg(md, mem->address, mem->length, flags, &mem->memh);
    if (status != UCS_OK) {
        uct_mem_free(mem);
    }
    return status;
}

void uct_iface_mem_free(const uct_allocated_memory_t *mem)
{
    if (mem->method != UCT_ALLOC_METHOD_MD) {
        uct_md_mem_dereg(mem->md, mem->memh);
    }
    uct_mem_free(mem);
}
