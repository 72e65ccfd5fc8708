#include "core/transport/fabric.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <random>

#include "core/os/library.hpp"
#include "core/os/signal_guard.hpp"
#include "core/os/system.hpp"

namespace plait {

namespace fi = libfabric;

namespace {

// From this version on, efa writes with the device's own RDMA. An older library gets its own.
constexpr uint32_t kWantedVersion = 1 << 16 | 18;
constexpr size_t kMostNameBytes = 256;
constexpr size_t kCompletionsPerPoll = 32;
constexpr size_t kPostedReceives = 256;

struct FabricFunctions {
  Library library;
  uint32_t (*version)() = library["fi_version"];
  int (*getinfo)(uint32_t version, const char* node, const char* service, uint64_t flags,
                 const fi::fi_info* hints, fi::fi_info**) = library["fi_getinfo"];
  fi::fi_info* (*dupinfo)(const fi::fi_info*) = library["fi_dupinfo"];
  void (*freeinfo)(fi::fi_info*) = library["fi_freeinfo"];
  int (*fabric)(fi::fi_fabric_attr*, fi::fid_fabric**, void*) = library["fi_fabric"];
  const char* (*strerror)(int) = library["fi_strerror"];
};

const FabricFunctions* fabric_functions;

void check_fabric(ssize_t result, const char* call) {
  if (result < 0) throw FabricError(std::string(call) + ": " + fabric_functions->strerror(-result));
}

template <class Owner>
void open_into(Owner& owner, const char* call, auto open, auto... arguments) {
  typename Owner::pointer object = nullptr;
  check_fabric(open(arguments..., &object, nullptr), call);
  owner.reset(object);
}

}  // namespace

void load_libfabric(const std::string& path) {
  if (fabric_functions) return;
  const SignalGuard guard;
  fabric_functions = new FabricFunctions{Library(path)};
}

void Fabric::Release::operator()(fi::fi_info* info) const { fabric_functions->freeinfo(info); }
void Fabric::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

Fabric::Owned<fi::fi_info> Fabric::choose_provider(const std::string& host) {
  const Owned<fi::fi_info> hints(fabric_functions->dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = fi::FI_RMA | fi::FI_WRITE | fi::FI_REMOTE_WRITE | fi::FI_MSG | fi::FI_RECV |
                fi::FI_REMOTE_COMM;
  hints->mode = fi::FI_CONTEXT | fi::FI_CONTEXT2 | fi::FI_RX_CQ_DATA;
  hints->ep_attr->type = fi::FI_EP_RDM;
  hints->tx_attr->op_flags = fi::FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = fi::FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = fi::FI_RM_ENABLED;
  hints->domain_attr->cq_data_size = sizeof(uint32_t);
  hints->domain_attr->mr_mode = fi::FI_MR_LOCAL | fi::FI_MR_VIRT_ADDR | fi::FI_MR_ALLOCATED |
                                fi::FI_MR_PROV_KEY | fi::FI_MR_ENDPOINT;
  const auto best = [&](const char* node) {
    fi::fi_info* found = nullptr;
    fabric_functions->getinfo(std::min(kWantedVersion, fabric_functions->version()), node, nullptr,
                              node ? fi::FI_SOURCE : 0, hints.get(), &found);
    return Owned<fi::fi_info>(found);
  };
  // The formats up to FI_SOCKADDR_IB are those of sockets. efa, for one, has its own.
  auto info = best(nullptr);
  if (!info || info->addr_format <= fi::FI_SOCKADDR_IB) info = best(host.c_str());
  if (!info) throw FabricError("no provider offers reliable writes with completion data");
  return info;
}

Fabric::Fabric(const std::string& host, size_t ranks) {
  if (!fabric_functions) throw std::logic_error("libfabric has not been loaded");
  const SignalGuard guard;  // providers are loaded only now
  info_ = choose_provider(host);
  open_into(fabric_, "fi_fabric", fabric_functions->fabric, info_->fabric_attr);
  open_into(domain_, "fi_domain", fabric_->ops->domain, fabric_.get(), info_.get());
  fi::fi_av_attr table{.type = info_->domain_attr->av_type, .count = ranks};
  open_into(peers_, "fi_av_open", domain_->ops->av_open, domain_.get(), &table);
  open_queue();
  open_into(endpoint_, "fi_endpoint", domain_->ops->endpoint, domain_.get(), info_.get());
  fi::fid* const endpoint = &endpoint_->fid;
  check_fabric(endpoint->ops->bind(endpoint, &peers_->fid, 0), "fi_ep_bind");
  check_fabric(endpoint->ops->bind(endpoint, &queue_->fid, fi::FI_SEND | fi::FI_RECV),
               "fi_ep_bind");
  check_fabric(endpoint->ops->control(endpoint, fi::FI_ENABLE, nullptr), "fi_enable");
  // In this mode, each notice uses up a receive.
  if ((info_->mode | info_->rx_attr->mode) & fi::FI_RX_CQ_DATA) {
    receives_.resize(std::min(kPostedReceives, info_->rx_attr->size));
    for (Context& receive : receives_) unposted_receives_.push_back(&receive);
    post_receives();
  }
}

void Fabric::open_queue() {
  fi::fi_cq_attr attributes{.format = fi::FI_CQ_FORMAT_DATA, .wait_obj = fi::FI_WAIT_FD};
  fi::fid_cq* queue = nullptr;
  if (domain_->ops->cq_open(domain_.get(), &attributes, &queue, nullptr) == 0) {
    queue_.reset(queue);
    if (int fd; queue->fid.ops->control(&queue->fid, fi::FI_GETWAIT, &fd) == 0) wait_fd_ = fd;
    return;
  }
  attributes.wait_obj = fi::FI_WAIT_NONE;
  open_into(queue_, "fi_cq_open", domain_->ops->cq_open, domain_.get(), &attributes);
}

std::string Fabric::name() const {
  std::array<char, kMostNameBytes> name;
  size_t bytes = name.size();
  check_fabric(endpoint_->cm->getname(&endpoint_->fid, name.data(), &bytes), "fi_getname");
  return {name.data(), bytes};
}

uint64_t Fabric::add_peer(std::string name) {
  name.resize(kMostNameBytes);  // the provider reads as many bytes as its names have
  uint64_t peer;
  if (peers_->ops->insert(peers_.get(), name.data(), 1, &peer, 0, nullptr) != 1)
    throw FabricError("fi_av_insert: the peer's address is of no use to " + provider());
  return peer;
}

LocalMemory Fabric::enrol(std::span<std::byte> bytes, bool is_target) {
  const int mode = info_->domain_attr->mr_mode;
  if (!is_target && !(mode & fi::FI_MR_LOCAL)) return {bytes};
  // Whoever has the key can write, so where it is ours to choose, it cannot be guessed.
  std::random_device random;
  const size_t key_bits = std::clamp<size_t>(8 * info_->domain_attr->mr_key_size, 8, 63);
  const uint64_t key = (uint64_t(random()) << 32 | random()) >> (64 - key_bits);
  Owned<fi::fid_mr> owner;
  open_into(owner, "fi_mr_reg", domain_->mr->reg, &domain_->fid, bytes.data(), bytes.size(),
            is_target ? fi::FI_REMOTE_WRITE : fi::FI_WRITE, 0, mode & fi::FI_MR_PROV_KEY ? 0 : key,
            0);
  fi::fid_mr& region = *regions_.emplace_back(std::move(owner));
  if (mode & fi::FI_MR_ENDPOINT) {
    check_fabric(region.fid.ops->bind(&region.fid, &endpoint_->fid, 0), "fi_mr_bind");
    check_fabric(region.fid.ops->control(&region.fid, fi::FI_ENABLE, nullptr), "fi_mr_enable");
  }
  const uint64_t start = mode & fi::FI_MR_VIRT_ADDR ? reinterpret_cast<uintptr_t>(bytes.data()) : 0;
  return {bytes, region.mem_desc, {start, region.key}};
}

// Shared, or after a fork the parent would write to copies of the pages that the device knows.
LocalMemory Fabric::allocate(size_t bytes, bool is_target) {
  void* const mapped =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw_errno("cannot allocate memory for the fabric");
  const auto& memory = allocations_.emplace_back(static_cast<std::byte*>(mapped), Unmap{bytes});
  return enrol({memory.get(), bytes}, is_target);
}

bool Fabric::write(Piece source, void* descriptor, uint64_t peer, RemoteMemory target,
                   uint32_t notice, Context& context) {
  const iovec from{const_cast<std::byte*>(source.data()), source.size()};
  const fi::fi_rma_iov to{target.address, source.size(), target.key};
  const fi::fi_msg_rma message{&from, &descriptor, 1, peer, &to, 1, &context, notice};
  const ssize_t result = endpoint_->rma->writemsg(
      endpoint_.get(), &message,
      fi::FI_REMOTE_CQ_DATA | fi::FI_COMPLETION | fi::FI_DELIVERY_COMPLETE);
  if (result == -EAGAIN) return false;
  check_fabric(result, "fi_writemsg");
  return true;
}

bool Fabric::poll(Listener& listener) {
  post_receives();
  std::array<fi::fi_cq_data_entry, kCompletionsPerPoll> entries;
  const ssize_t count = queue_->ops->read(queue_.get(), entries.data(), entries.size());
  if (count == -EAGAIN) return false;
  if (count == -fi::FI_EAVAIL) {
    fi::fi_cq_err_entry error{};
    if (queue_->ops->readerr(queue_.get(), &error, 0) <= 0) return false;
    // If a write to this rank fails, it is its sender who reports that.
    if (!take_back_receive(error.op_context) && error.op_context &&
        !(error.flags & fi::FI_REMOTE_WRITE)) {
      listener.on_completion(*static_cast<Context*>(error.op_context),
                             fabric_functions->strerror(error.err));
    }
    return true;
  }
  check_fabric(count, "fi_cq_read");
  for (const fi::fi_cq_data_entry& entry : std::span(entries).first(count)) {
    const bool is_receive = take_back_receive(entry.op_context);
    if (entry.flags & fi::FI_WRITE && entry.op_context && !is_receive) {
      listener.on_completion(*static_cast<Context*>(entry.op_context), nullptr);
    } else if (entry.flags & fi::FI_REMOTE_CQ_DATA) {
      listener.on_notice(uint32_t(entry.data));
    }
  }
  return count > 0;
}

bool Fabric::take_back_receive(void* context) {
  const uintptr_t offset = uintptr_t(context) - uintptr_t(receives_.data());
  if (offset >= receives_.size() * sizeof(Context)) return false;
  unposted_receives_.push_back(static_cast<Context*>(context));
  return true;
}

void Fabric::post_receives() {
  for (; !unposted_receives_.empty(); unposted_receives_.pop_back()) {
    const ssize_t result = endpoint_->msg->recv(endpoint_.get(), nullptr, 0, nullptr,
                                                fi::FI_ADDR_UNSPEC, unposted_receives_.back());
    if (result == -EAGAIN) return;
    check_fabric(result, "fi_recv");
  }
}

bool Fabric::may_sleep() {
  fi::fid* queue = &queue_->fid;
  return wait_fd_ && fabric_->ops->trywait(fabric_.get(), &queue, 1) == 0;
}

}  // namespace plait
