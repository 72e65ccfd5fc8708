// Tells whether it is the network that holds a TCP connection back. If it is the sender or the
// receiver, more connections would not help.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plait {

class FlowMeter {
 public:
  // To be asked after each large write.
  bool is_held_back(int socket) {
    Info now{};
    socklen_t bytes = sizeof now;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &now, &bytes);
    if (last_.unsent_bytes >= kBacklogBytes) {
      const int64_t for_receiver = now.receiver_limited_us - last_.receiver_limited_us;
      const int64_t for_network = now.busy_us - last_.busy_us - for_receiver;
      excess_us_ = std::max<int64_t>(0, excess_us_ + for_network - for_receiver);
    } else {
      excess_us_ /= 2;
    }
    last_ = now;
    return excess_us_ >= kExcessUs;
  }

 private:
  static constexpr uint32_t kBacklogBytes = 32 << 10;
  static constexpr int64_t kExcessUs = 20'000;  // several ticks of the kernel's clock

  // Linux's tcp_info since 4.10. The C library declares only its beginning.
  struct Info {
    std::byte before[144];
    uint32_t unsent_bytes;
    std::byte between[20];
    uint64_t busy_us, receiver_limited_us;
  };

  Info last_{};
  int64_t excess_us_ = 0;  // of backlogs that waited for the network, over those for the receiver
};

}  // namespace plait
