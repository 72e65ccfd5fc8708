// The part of libfabric's binary interface that Plait uses, under libfabric's own names.
//
// Its structures only ever grow at the end, and most of its calls go through tables in the
// objects. So a structure that libfabric allocates is declared only as far as it is used, and
// `Unused` stands for the entries between. tests/native compares all of it with the real headers.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace plait::libfabric {

template <size_t kWords>
using Unused = void* [kWords];

constexpr uint64_t FI_MSG = 1 << 1, FI_RMA = 1 << 2, FI_WRITE = 1 << 9, FI_RECV = 1 << 10;
constexpr uint64_t FI_SEND = 1 << 11, FI_REMOTE_WRITE = 1 << 13, FI_REMOTE_CQ_DATA = 1 << 17;
constexpr uint64_t FI_COMPLETION = 1 << 24, FI_DELIVERY_COMPLETE = 1 << 28;
constexpr uint64_t FI_REMOTE_COMM = 1ull << 52, FI_SOURCE = 1ull << 57;
constexpr uint64_t FI_CONTEXT2 = 1ull << 52, FI_RX_CQ_DATA = 1ull << 56, FI_CONTEXT = 1ull << 59;
constexpr uint64_t FI_ADDR_UNSPEC = ~0ull;
constexpr int FI_MR_LOCAL = 1 << 2, FI_MR_VIRT_ADDR = 1 << 4, FI_MR_ALLOCATED = 1 << 5;
constexpr int FI_MR_PROV_KEY = 1 << 6, FI_MR_ENDPOINT = 1 << 9;
constexpr int FI_EP_RDM = 3, FI_THREAD_DOMAIN = 3, FI_RM_ENABLED = 2, FI_SOCKADDR_IB = 4;
constexpr int FI_CQ_FORMAT_DATA = 3, FI_WAIT_NONE = 0, FI_WAIT_FD = 3;
constexpr int FI_GETWAIT = 5, FI_ENABLE = 6, FI_EAVAIL = 259;

struct fi_tx_attr {
  uint64_t caps, mode, op_flags;
};
struct fi_rx_attr {
  uint64_t caps, mode;
  Unused<4> unused;
  size_t size;
};
struct fi_ep_attr {
  int type;
  uint32_t protocol, protocol_version;
  size_t max_msg_size;
};
struct fi_fabric_attr {
  Unused<2> unused;
  char* prov_name;
};
struct fi_domain_attr {
  Unused<2> unused;
  int threading, control_progress, data_progress, resource_mgmt, av_type, mr_mode;
  size_t mr_key_size, cq_data_size;
};
struct fi_info {
  fi_info* next;
  uint64_t caps, mode;
  uint32_t addr_format;
  Unused<5> unused;
  fi_tx_attr* tx_attr;
  fi_rx_attr* rx_attr;
  fi_ep_attr* ep_attr;
  fi_domain_attr* domain_attr;
  fi_fabric_attr* fabric_attr;
};

// The caller allocates these, so they are whole.
struct fi_context2 {
  void* internal[8];
};
struct fi_av_attr {
  int type, rx_ctx_bits;
  size_t count;
  Unused<4> unused;
};
struct fi_cq_attr {
  size_t size;
  uint64_t flags;
  int format, wait_obj;
  Unused<2> unused;
};
struct fi_cq_data_entry {
  void* op_context;
  uint64_t flags;
  Unused<2> unused;
  uint64_t data;
};
struct fi_cq_err_entry {
  void* op_context;
  uint64_t flags;
  Unused<5> unused;
  int err;
  Unused<3> rest;
};
struct fi_rma_iov {
  uint64_t addr;
  size_t len;
  uint64_t key;
};
struct fi_msg_rma {
  const void* msg_iov;
  void** desc;
  size_t iov_count;
  uint64_t addr;
  const fi_rma_iov* rma_iov;
  size_t rma_iov_count;
  void* context;
  uint64_t data;
};

struct fid;
struct fid_av;
struct fid_cq;
struct fid_domain;
struct fid_ep;
struct fid_fabric;
struct fid_mr;

struct fi_ops {
  size_t size;
  int (*close)(fid*);
  int (*bind)(fid*, fid*, uint64_t flags);
  int (*control)(fid*, int command, void* argument);
};
struct fi_ops_fabric {
  size_t size;
  int (*domain)(fid_fabric*, fi_info*, fid_domain**, void*);
  Unused<3> unused;
  int (*trywait)(fid_fabric*, fid**, int count);
};
struct fi_ops_domain {
  size_t size;
  int (*av_open)(fid_domain*, fi_av_attr*, fid_av**, void*);
  int (*cq_open)(fid_domain*, fi_cq_attr*, fid_cq**, void*);
  int (*endpoint)(fid_domain*, fi_info*, fid_ep**, void*);
};
struct fi_ops_mr {
  size_t size;
  int (*reg)(fid*, const void*, size_t bytes, uint64_t access, uint64_t offset, uint64_t key,
             uint64_t flags, fid_mr**, void*);
};
struct fi_ops_av {
  size_t size;
  int (*insert)(fid_av*, const void* name, size_t count, uint64_t* address, uint64_t flags, void*);
};
struct fi_ops_cq {
  size_t size;
  ssize_t (*read)(fid_cq*, void* entries, size_t count);
  Unused<1> unused;
  ssize_t (*readerr)(fid_cq*, fi_cq_err_entry*, uint64_t flags);
};
struct fi_ops_cm {
  size_t size;
  Unused<1> unused;
  int (*getname)(fid*, void* name, size_t* bytes);
};
struct fi_ops_msg {
  size_t size;
  ssize_t (*recv)(fid_ep*, void*, size_t bytes, void* descriptor, uint64_t source, void* context);
};
struct fi_ops_rma {
  size_t size;
  Unused<5> unused;
  ssize_t (*writemsg)(fid_ep*, const fi_msg_rma*, uint64_t flags);
};

struct fid {
  Unused<2> unused;
  fi_ops* ops;
};
struct fid_fabric {
  struct fid fid;
  fi_ops_fabric* ops;
};
struct fid_domain {
  struct fid fid;
  fi_ops_domain* ops;
  fi_ops_mr* mr;
};
struct fid_av {
  struct fid fid;
  fi_ops_av* ops;
};
struct fid_cq {
  struct fid fid;
  fi_ops_cq* ops;
};
struct fid_mr {
  struct fid fid;
  void* mem_desc;
  uint64_t key;
};
struct fid_ep {
  struct fid fid;
  Unused<1> unused;
  fi_ops_cm* cm;
  fi_ops_msg* msg;
  fi_ops_rma* rma;
};

}  // namespace plait::libfabric
