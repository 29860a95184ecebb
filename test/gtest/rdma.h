/* The RDMA ports that the tests may use. There are none, and no suite runs over RDMA, unless
 * WEFT_TEST_RDMA_PORTS lists them as "rxe0:1,rxe1:1". contrib/rdma-vm sets that. */
#ifndef TEST_RDMA_H
#define TEST_RDMA_H

#include <netinet/in.h>
#include <string>
#include <vector>

/* Those of the transports or managers that can run here. */
std::vector<const char *> usable(std::vector<const char *> names);

/* A test's sides take the ports in turn. */
std::string rdma_port(size_t side);

/* The first port's IPv4 address, from WEFT_TEST_RDMA_ADDRESS. */
in_addr rdma_address();

#endif
