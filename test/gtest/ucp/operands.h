/* What the tests pass to UCP's calls: parameters, buffers of each datatype, and regions. */
#ifndef TEST_UCP_OPERANDS_H
#define TEST_UCP_OPERANDS_H

#include "fixture.h"

#include <atomic>
#include <cstring>
#include <sched.h>
#include <thread>

/* A ucp_request_param_t that is built in one expression. */
struct op_param : ucp_request_param_t {
    op_param() : ucp_request_param_t{}
    {
    }

    op_param &attr(uint32_t bits)
    {
        op_attr_mask |= bits;
        return *this;
    }

    op_param &with_flags(uint32_t bits)
    {
        flags = bits;
        return attr(UCP_OP_ATTR_FIELD_FLAGS);
    }

    op_param &of_type(ucp_datatype_t type)
    {
        datatype = type;
        return attr(UCP_OP_ATTR_FIELD_DATATYPE);
    }

    op_param &reply_in(void *buffer)
    {
        reply_buffer = buffer;
        return attr((buffer != nullptr) ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    }

    op_param &in_memory(ucs_memory_type_t type)
    {
        memory_type = type;
        return attr(UCP_OP_ATTR_FIELD_MEMORY_TYPE);
    }

    operator const ucp_request_param_t *() const
    {
        return this;
    }
};

enum class shape { contiguous, iov, generic };

constexpr shape every_shape[] = {shape::contiguous, shape::iov, shape::generic};

/* Bytes as a buffer of some datatype. The IOV has uneven and empty entries, and the generic type
 * packs less than it is asked for. */
class shaped_bytes
{
  public:
    shaped_bytes(shape kind, bytes content) : data(std::move(content))
    {
        size_t third = data.size() / 3;

        buffer = data.data();
        count  = data.size();
        if (kind == shape::iov) {
            iov    = {{nullptr, 0},
                      {data.data(), third},
                      {data.data(), 0},
                      {data.data() + third, data.size() - third}};
            buffer = iov.data();
            count  = iov.size();
            type   = ucp_dt_make_iov();
        } else if (kind == shape::generic) {
            EXPECT_EQ(UCS_OK, ucp_dt_create_generic(&ops, this, &type));
        }
    }

    shaped_bytes(const shaped_bytes &) = delete;

    ~shaped_bytes()
    {
        EXPECT_EQ(0, unfinished) << "each start has one finish";
        ucp_dt_destroy(type);
    }

    op_param param() const
    {
        return op_param().of_type(type);
    }

    bytes          data;
    void          *buffer;
    size_t         count;
    ucp_datatype_t type = ucp_dt_make_contig(1);

  private:
    std::vector<ucp_dt_iov_t> iov;
    int                       unfinished = 0;

    static shaped_bytes &of(void *state)
    {
        return *static_cast<shaped_bytes *>(state);
    }

    static constexpr ucp_generic_dt_ops_t ops = {
        [](void *self, const void *, size_t) { return ++of(self).unfinished, self; },
        [](void *self, void *, size_t) { return ++of(self).unfinished, self; },
        [](void *self) { return of(self).data.size(); },
        [](void *self, size_t offset, void *to, size_t max) {
            size_t length = std::min({max, of(self).data.size() - offset, size_t(5000)});

            memcpy(to, &of(self).data.at(offset), length);
            return length;
        },
        [](void *self, size_t offset, const void *from, size_t length) {
            memcpy(&of(self).data.at(offset), from, length);
            return UCS_OK;
        },
        [](void *self) { --of(self).unfinished; }};
};

/* Memory that is open to peers: allocated by the library if `flags` say so, and else the test's. */
class test_region
{
  public:
    test_region(ucp_context_h owner, size_t size, unsigned flags, unsigned prot = ~0u)
        : context(owner), length(size), storage((flags & UCP_MEM_MAP_ALLOCATE) ? 0 : size)
    {
        ucp_mem_map_params_t params = {};
        ucp_mem_attr_t       attr   = {};

        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT;
        params.address = storage.data();
        params.length  = length;
        params.flags   = flags;
        params.prot    = prot;
        EXPECT_EQ(UCS_OK, ucp_mem_map(context, &params, &memh));

        attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
        EXPECT_EQ(UCS_OK, ucp_mem_query(memh, &attr));
        base = static_cast<uint8_t *>(attr.address);
    }

    test_region(const test_region &) = delete;

    ~test_region()
    {
        for (ucp_rkey_h rkey : keys) {
            ucp_rkey_destroy(rkey);
        }
        unmap();
    }

    void unmap()
    {
        if (memh != nullptr) {
            EXPECT_EQ(UCS_OK, ucp_mem_unmap(context, memh));
            memh = nullptr;
        }
    }

    bytes packed_key() const
    {
        const ucp_memh_pack_params_t           pack    = {};
        const ucp_memh_buffer_release_params_t release = {};
        void                                  *buffer;
        size_t                                 size;

        EXPECT_EQ(UCS_OK, ucp_memh_pack(memh, &pack, &buffer, &size));
        bytes key(static_cast<uint8_t *>(buffer), static_cast<uint8_t *>(buffer) + size);
        ucp_memh_buffer_release(buffer, &release);
        return key;
    }

    /* The result lasts as long as this object. */
    ucp_rkey_h unpack(ucp_ep_h ep, const bytes &packed)
    {
        EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, packed.data(), &keys.emplace_back()));
        return keys.back();
    }

    ucp_rkey_h key_for(ucp_ep_h ep)
    {
        return unpack(ep, packed_key());
    }

    uint64_t at(size_t offset) const
    {
        return reinterpret_cast<uintptr_t>(base) + offset;
    }

    template <typename Word> Word &word(size_t offset = 0)
    {
        return *reinterpret_cast<Word *>(base + offset);
    }

    bytes content() const
    {
        return bytes(base, base + length);
    }

    void fill(const bytes &data)
    {
        std::copy(data.begin(), data.end(), base);
    }

    const ucp_context_h context;
    const size_t        length;
    ucp_mem_h           memh = nullptr;
    uint8_t            *base = nullptr;

  private:
    bytes                   storage;
    std::vector<ucp_rkey_h> keys;
};

/* Takes a node's progress from the fixture, and gives it to a thread while this object lasts. */
class progress_thread
{
  public:
    explicit progress_thread(ucp_node &target) : node(target)
    {
        node.is_paused = true;
        thread         = std::thread([this] {
            while (!is_over) {
                if (ucp_worker_progress(node.worker) == 0) {
                    sched_yield();
                }
            }
        });
    }

    ~progress_thread()
    {
        is_over = true;
        thread.join();
        node.is_paused = false;
    }

  private:
    ucp_node         &node;
    std::atomic<bool> is_over{false};
    std::thread       thread;
};

#endif
