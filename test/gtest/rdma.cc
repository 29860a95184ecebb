/* Adds the RDMA components to the tests' copy of the engine, if they have been given a port. */
#include "rdma.h"

#include <uct/addon/rdma.h>

#include <algorithm>
#include <arpa/inet.h>
#include <sstream>
#include <stdexcept>

static std::vector<std::string> list_ports()
{
    const char              *list = getenv("WEFT_TEST_RDMA_PORTS");
    std::istringstream       words((list != nullptr) ? list : "");
    std::vector<std::string> ports;

    for (std::string port; std::getline(words, port, ',');) {
        ports.push_back(port);
    }
    return ports;
}

void uct_components_extend(void)
{
#ifdef HAVE_RDMA
    if (!list_ports().empty()) {
        uct_components_add(&uct_rc_verbs_component);
        uct_components_add(&uct_rdmacm_component);
    }
#endif
}

std::vector<const char *> usable(std::vector<const char *> names)
{
    auto is_missing = [](const std::string &name) {
        return ((name == "rc_verbs") || (name == "rdmacm")) && !uct_component_find(name.c_str());
    };

    names.erase(std::remove_if(names.begin(), names.end(), is_missing), names.end());
    return names;
}

in_addr rdma_address()
{
    const char *text = getenv("WEFT_TEST_RDMA_ADDRESS");
    in_addr     address;

    if ((text == nullptr) || (inet_pton(AF_INET, text, &address) != 1)) {
        throw std::runtime_error("WEFT_TEST_RDMA_ADDRESS must be the first port's IPv4 address");
    }
    return address;
}

std::string rdma_port(size_t side)
{
    std::vector<std::string> ports = list_ports();

    return ports.at(side % ports.size());
}
