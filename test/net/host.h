/* A host is a network namespace with a name and a boot id of its own. The scenario's namespace
 * holds only the switches that join hosts. For the scenario's director. */
#ifndef TEST_NET_HOST_H
#define TEST_NET_HOST_H

#include "scenario.h"

class host
{
  public:
    explicit host(const std::string &name);
    host(const host &) = delete;

    /* Gives the host a device with an address such as "10.0.0.1/24", on the switch named `lan`. */
    void plug(const std::string &device, const std::string &address,
              const std::string &lan = "lan") const;

    void shell(const std::string &command) const;

    /* Drops the incoming packets that an nftables expression matches; by default, all. */
    void drop(const std::string &match = "") const;

    /* Takes the switch's end of a device down. */
    void unplug(const std::string &device) const;

    /* Moves a new process onto the host. */
    void enter() const;

    const std::string name;

  private:
    int m_net;
};

#endif
