// One reliable endpoint of libfabric, with its queue of completions and its registered memory.
//
// It does one thing: a write into a peer's memory, with 32 bits of *notice* that the peer finds in
// its queue once the bytes have landed. It counts on no order among writes, as efa keeps none.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/transport/libfabric.hpp"
#include "core/transport/pipe.hpp"

namespace plait {

struct FabricError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It comes before the first Fabric.
void load_libfabric(const std::string& path);

// Registered memory, as a peer names it.
struct RemoteMemory {
  uint64_t address, key;

  RemoteMemory operator+(size_t offset) const { return {address + offset, key}; }
};

// Registered memory, as its owner knows it.
struct LocalMemory {
  std::span<std::byte> bytes;
  void* descriptor = nullptr;
  RemoteMemory remote{};
};

class Fabric {
 public:
  // The provider may use it until the write completes.
  using Context = libfabric::fi_context2;

  class Listener {
   public:
    virtual void on_notice(uint32_t notice) = 0;
    // A write has landed at the peer, or else there is a `failure`.
    virtual void on_completion(Context& context, const char* failure) = 0;

   protected:
    ~Listener() = default;
  };

  // A provider that has IP addresses uses `host`.
  Fabric(const std::string& host, size_t ranks);

  std::string provider() const { return info_->fabric_attr->prov_name; }
  size_t most_bytes_per_write() const { return info_->ep_attr->max_msg_size; }
  std::string name() const;
  uint64_t add_peer(std::string name);

  // Both last as long as the endpoint. The memory is either written by peers, or read for them.
  LocalMemory enrol(std::span<std::byte> bytes, bool is_target);
  LocalMemory allocate(size_t bytes, bool is_target);

  // Returns false if it must be tried again.
  bool write(Piece source, void* descriptor, uint64_t peer, RemoteMemory target, uint32_t notice,
             Context& context);
  // Returns whether anything had happened. Some providers move bytes only during this call.
  bool poll(Listener& listener);

  // It becomes readable when `poll` has work, if `may_sleep` said yes. Not every provider has one.
  std::optional<int> wait_fd() const { return wait_fd_; }
  bool may_sleep();

 private:
  struct Release {
    void operator()(libfabric::fi_info* info) const;
    void operator()(auto* object) const { object->fid.ops->close(&object->fid); }
  };
  struct Unmap {
    void operator()(std::byte* memory) const;
    size_t bytes;
  };
  template <class Object>
  using Owned = std::unique_ptr<Object, Release>;

  static Owned<libfabric::fi_info> choose_provider(const std::string& host);
  void open_queue();
  bool take_back_receive(void* context);
  void post_receives();

  // They are closed from the last to the first, so the endpoint stops before its memory goes.
  std::vector<std::unique_ptr<std::byte, Unmap>> allocations_;
  std::vector<Context> receives_;
  Owned<libfabric::fi_info> info_;
  Owned<libfabric::fid_fabric> fabric_;
  Owned<libfabric::fid_domain> domain_;
  Owned<libfabric::fid_av> peers_;
  Owned<libfabric::fid_cq> queue_;
  std::vector<Owned<libfabric::fid_mr>> regions_;
  Owned<libfabric::fid_ep> endpoint_;
  std::vector<Context*> unposted_receives_;
  std::optional<int> wait_fd_;
};

}  // namespace plait
