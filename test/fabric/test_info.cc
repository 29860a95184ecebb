/* fi_getinfo(): the entries, the rules for hints, and nodes and services. */
#include "fixture.h"

#include <arpa/inet.h>
#include <cstring>

class discovery : public fabric_fixture
{
  protected:
    void SetUp() override
    {
        fabric_fixture::SetUp();
        reset();
    }

    void TearDown() override
    {
        fi_freeinfo(list);
        fabric_fixture::TearDown();
    }

    void reset(const fi_info *model = nullptr)
    {
        fi_freeinfo(hints);
        hints = fi_dupinfo(model);
        free(hints->fabric_attr->prov_name);
        hints->fabric_attr->prov_name = strdup("weft");
    }

    /* The entries, a letter for each: r, m, d, and u for raw datagrams. */
    std::string ask(const char *node = nullptr, const char *service = nullptr, uint64_t flags = 0)
    {
        std::string kinds;

        fi_freeinfo(list);
        list       = nullptr;
        int result = fi_getinfo(api_version, node, service, flags, hints, &list);

        returns((result == 0) ? 0 : -FI_ENODATA, result);
        for (const fi_info *info = list; info != nullptr; info = info->next) {
            require(strcmp(info->fabric_attr->prov_name, "weft") == 0,
                    info->fabric_attr->prov_name);
            kinds += (info->ep_attr->protocol == FI_PROTO_UDP) ? 'u' : "?mdr"[info->ep_attr->type];
        }
        return kinds;
    }

    void gives(const std::string &expected, const std::string &actual, origin at = {})
    {
        require(actual == expected, "got '" + actual + "', not '" + expected + "'", at);
    }

    /* An address of the first entry, as libfabric prints it. */
    std::string printed(const std::string &field)
    {
        std::string text  = fi_tostr(list, FI_TYPE_INFO);
        size_t      start = text.find(" " + field + ": ") + field.size() + 3;

        return text.substr(start, text.find('\n', start) - start);
    }

    static void set_address(void *&address, size_t &length, const void *value, size_t size)
    {
        free(address);
        address = memcpy(malloc(size), value, size);
        length  = size;
    }

    fi_info *list = nullptr;
};

TEST_F(discovery, lists_each_kind_of_endpoint_once_with_nothing_layered_on_it)
{
    gives("rmdu", ask());

    free(hints->fabric_attr->prov_name);
    hints->fabric_attr->prov_name = strdup("weft;ofi_rxm");
    gives("", ask());
}

TEST_F(discovery, meets_whatever_the_stock_providers_offer)
{
    for (const char *stock : {"sockets", "udp"}) {
        fi_info *offers;
        size_t   count = 0;

        reset();
        free(hints->fabric_attr->prov_name);
        hints->fabric_attr->prov_name = strdup(stock);
        ok(fi_getinfo(api_version, nullptr, nullptr, 0, hints, &offers));

        for (const fi_info *offer = offers; offer != nullptr; offer = offer->next) {
            /* Those of loopback, without the layered ones. */
            if ((strcmp(offer->fabric_attr->prov_name, stock) != 0) ||
                (strcmp(offer->domain_attr->name, "lo") != 0)) {
                continue;
            }

            reset(offer);
            free(hints->fabric_attr->name);
            hints->fabric_attr->name         = nullptr;
            hints->ep_attr->protocol         = FI_PROTO_UNSPEC;
            hints->ep_attr->protocol_version = 0;
            require(!ask().empty(), fi_tostr(offer, FI_TYPE_INFO));
            same(offer->caps, list->caps & offer->caps);
            ++count;
        }
        fi_freeinfo(offers);
        require(count >= ((stock[0] == 's') ? 3 : 1), std::string("too few entries of ") + stock);
    }
}

TEST_F(discovery, each_result_matches_itself_with_or_without_its_source)
{
    for (uint32_t format : {FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN6, FI_ADDR_STR}) {
        for (size_t index = 0; index < 4; ++index) {
            reset();
            hints->addr_format = format;
            std::string kind(1, ask().at(index));
            fi_info    *entry = list;

            for (size_t i = 0; i < index; ++i) {
                entry = entry->next;
            }
            reset(entry);
            std::string before = fi_tostr(entry, FI_TYPE_INFO);

            gives(kind, ask());
            gives(before, fi_tostr(list, FI_TYPE_INFO));
            free(hints->src_addr);
            hints->src_addr = nullptr;
            gives(kind, ask());
        }
    }
}

TEST_F(discovery, a_hint_is_a_demand)
{
    const std::pair<const char *, std::function<void()>> cases[] = {
        {"m", [&] { hints->ep_attr->type = FI_EP_MSG; }},
        {"du", [&] { hints->ep_attr->type = FI_EP_DGRAM; }},
        {"", [&] { hints->ep_attr->type = fi_ep_type(4); }},
        {"u", [&] { hints->ep_attr->protocol = FI_PROTO_UDP; }},
        {"", [&] { hints->ep_attr->protocol = FI_PROTO_SOCK_TCP; }},
        {"u", [&] { hints->caps = FI_MSG | FI_MULTICAST; }},
        {"rmd", [&] { hints->caps = FI_TAGGED; }},
        {"rmd", [&] { hints->caps = FI_ATOMIC; }},
        {"rmd", [&] { hints->rx_attr->caps = FI_RMA; }},
        {"", [&] { hints->caps = FI_MSG | FI_HMEM; }},
        {"", [&] { hints->caps = FI_COLLECTIVE; }},
        {"u", [&] { hints->tx_attr->comp_order = FI_ORDER_STRICT; }},
        {"rmd", [&] { hints->tx_attr->msg_order = FI_ORDER_SAS; }},
        {"rmd", [&] { hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE; }},
        {"rmdu", [&] { hints->ep_attr->max_msg_size = 1472; }},
        {"rmd", [&] { hints->ep_attr->max_msg_size = 1473; }},
        {"", [&] { hints->ep_attr->max_msg_size = SIZE_MAX; }},
        {"rmd", [&] { hints->tx_attr->inject_size = 4096; }},
        {"", [&] { hints->tx_attr->inject_size = 4097; }},
        {"", [&] { hints->tx_attr->iov_limit = 9; }},
        {"rmdu", [&] { hints->rx_attr->size = MiB; }},
        {"", [&] { hints->rx_attr->size = MiB + 1; }},
        {"rmd", [&] { hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT; }},
        {"rmd", [&] { hints->ep_attr->tx_ctx_cnt = 256; }},
        {"", [&] { hints->ep_attr->tx_ctx_cnt = 257; }},
        {"rmd", [&] { hints->domain_attr->cq_data_size = 4; }},
        {"", [&] { hints->domain_attr->mr_key_size = 9; }},
        {"", [&] { hints->domain_attr->threading = fi_threading(6); }},
        {"", [&] { hints->addr_format = FI_SOCKADDR_IB; }},
        {"", [&] { hints->fabric_attr->name = strdup("other"); }},
        {"", [&] { hints->domain_attr->name = strdup("no-such-device"); }},
    };

    for (const auto &entry : cases) {
        SCOPED_TRACE(&entry - cases);
        reset();
        entry.second();
        gives(entry.first, ask());
    }
}

TEST_F(discovery, takes_hints_that_lack_their_parts)
{
    fi_fabric_attr fabric = {};
    fi_info        bare   = {};

    fabric.prov_name = hints->fabric_attr->prov_name;
    bare.fabric_attr = &fabric;
    ok(fi_getinfo(api_version, nullptr, nullptr, 0, &bare, &list));
    same(FI_EP_RDM, list->ep_attr->type);
    same(FI_THREAD_SAFE, list->domain_attr->threading);
    same(FI_PROGRESS_MANUAL, list->domain_attr->data_progress);
}

TEST_F(discovery, enables_only_the_primary_and_the_costly_capabilities_that_are_asked_for)
{
    constexpr uint64_t unasked =
        FI_MULTI_RECV | FI_TRIGGER | FI_FENCE | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV;

    hints->caps = FI_TAGGED;
    ask();
    same(FI_TAGGED | FI_SEND | FI_RECV | unasked, list->caps);
    same(FI_TAGGED | FI_SEND | FI_TRIGGER | FI_FENCE, list->tx_attr->caps);
    same(FI_TAGGED | FI_RECV | FI_TRIGGER | FI_MULTI_RECV, list->rx_attr->caps);
    same(0, list->rx_attr->comp_order & FI_ORDER_STRICT);

    hints->caps                = FI_RMA | FI_WRITE | FI_SOURCE;
    hints->rx_attr->comp_order = FI_ORDER_STRICT | FI_ORDER_DATA;
    ask();
    same(hints->caps | unasked, list->caps);
    same(FI_ORDER_STRICT, list->rx_attr->comp_order);

    hints->caps = 0;
    ask();
    same(FI_SOURCE | FI_RMA_EVENT, list->caps & (FI_SOURCE | FI_RMA_EVENT | FI_SOURCE_ERR));
}

TEST_F(discovery, echoes_choices_and_needs_no_mode)
{
    hints->mode = hints->tx_attr->mode = hints->domain_attr->mode = UINT64_MAX;
    hints->tx_attr->op_flags          = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints->tx_attr->msg_order         = FI_ORDER_SAS;
    hints->tx_attr->size              = 100000;
    hints->ep_attr->mem_tag_format    = 0x30ff;
    hints->domain_attr->threading     = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    hints->domain_attr->av_type       = FI_AV_MAP;
    hints->domain_attr->mr_mode       = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_LOCAL;
    ask();

    same(0, list->mode | list->tx_attr->mode | list->domain_attr->mode);
    same(hints->tx_attr->op_flags, list->tx_attr->op_flags);
    same(FI_ORDER_SAS, list->tx_attr->msg_order);
    same(100000, list->tx_attr->size);
    same(0x30ff, list->ep_attr->mem_tag_format);
    same(FI_THREAD_DOMAIN, list->domain_attr->threading);
    same(FI_PROGRESS_AUTO, list->domain_attr->data_progress);
    same(FI_AV_MAP, list->domain_attr->av_type);
    same(0, list->domain_attr->mr_mode);

    hints->domain_attr->mr_mode = FI_MR_BASIC;
    ask();
    same(FI_MR_BASIC, list->domain_attr->mr_mode);
}

TEST_F(discovery, node_and_service_name_the_source_or_the_peer)
{
    gives("rmdu", ask("localhost", "4711", FI_SOURCE));
    gives("fi_sockaddr_in://127.0.0.1:4711", printed("src_addr"));
    gives("(null)", printed("dest_addr"));

    ask(nullptr, "4711", FI_SOURCE);
    gives("fi_sockaddr_in://0.0.0.0:4711", printed("src_addr"));

    ask("127.0.0.1", "4711");
    gives("fi_sockaddr_in://127.0.0.1:0", printed("src_addr"));
    gives("fi_sockaddr_in://127.0.0.1:4711", printed("dest_addr"));

    ask("fi_sockaddr_in6://[::1]:80?qos=3");
    same(FI_SOCKADDR_IN6, list->addr_format);
    gives("fi_sockaddr_in6://[::1]:80", printed("dest_addr"));

    hints->addr_format = FI_ADDR_STR;
    ask("127.0.0.2", "5", FI_SOURCE);
    gives("fi_sockaddr_in://127.0.0.2:5", static_cast<char *>(list->src_addr));
}

TEST_F(discovery, hinted_address_fills_the_place_that_the_node_leaves)
{
    sockaddr_in address = {AF_INET, htons(7), {htonl(INADDR_LOOPBACK + 1)}, {}};

    set_address(hints->src_addr, hints->src_addrlen, &address, sizeof(address));
    ask("127.0.0.3", "8");
    gives("fi_sockaddr_in://127.0.0.2:7", printed("src_addr"));
    ask("127.0.0.3", "8", FI_SOURCE);
    gives("fi_sockaddr_in://127.0.0.3:8", printed("src_addr"));

    gives("", ask("::1", "8"));
    --hints->src_addrlen;
    gives("", ask());
}

TEST_F(discovery, an_interface_may_be_named_as_the_domain)
{
    hints->domain_attr->name = strdup("lo");
    gives("rmdu", ask(nullptr, "9", FI_SOURCE));
    gives("lo", list->domain_attr->name);
    gives("fi_sockaddr_in://127.0.0.1:9", printed("src_addr"));
}

TEST_F(discovery, bad_nodes_and_services_match_nothing)
{
    gives("", ask("not-a-number", "1", FI_NUMERICHOST));
    gives("", ask("127.0.0.1", "65536"));
    gives("", ask("192.0.2.1", "1", FI_SOURCE));
    gives("", ask("fi_sockaddr_in://127.0.0.1:1", "2"));
    gives("", ask("fi_sockaddr_in6://[::1"));
    gives("", ask("fi_addr_psmx://1"));
    gives("", ask(("fi_sockaddr://" + std::string(5000, 'x')).c_str()));
    gives("u", ask("239.1.2.3", "1", FI_SOURCE));
}

TEST_F(discovery, names_are_the_engines_own_only_where_nothing_else_was_asked)
{
    hints->caps = FI_MSG;
    ask();
    same(FI_FORMAT_UNSPEC, list->addr_format);
    same(FI_SOCKADDR_IN, list->next->addr_format);

    host                 = nullptr;
    hints->ep_attr->type = FI_EP_RDM;
    bytes name           = name_of(&open_node(a).ep->fid);
    same(48, name.size());

    hints->ep_attr->type = FI_EP_UNSPEC;
    set_address(hints->dest_addr, hints->dest_addrlen, name.data(), name.size());
    gives("rd", ask());
    same(name, bytes(static_cast<uint8_t *>(list->dest_addr),
                     static_cast<uint8_t *>(list->dest_addr) + list->dest_addrlen));
}

TEST_F(discovery, objects_refuse_attributes_that_are_not_offered)
{
    fid_ep *ep;

    hints->ep_attr->type = FI_EP_RDM;
    open_domain(a);
    a.info->tx_attr->inject_size += 1;
    returns(-FI_EINVAL, fi_endpoint(a.domain, a.info, &ep, nullptr));
    a.info->ep_attr->type = fi_ep_type(4);
    returns(-FI_ENODEV, fi_endpoint(a.domain, a.info, &ep, nullptr));
}
