/* Adds the RDMA components to the tests' copy of the engine, if they have been given a port. */
#include "rdma.h"

#include <uct/verbs/components.h>

#include <sstream>
#include <vector>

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

bool has_rdma()
{
    return uct_component_find("rc_verbs") != nullptr;
}

std::string rdma_port(size_t side)
{
    std::vector<std::string> ports = list_ports();

    return ports.at(side % ports.size());
}
