// A libfabric that demands what verbs and efa do, over the real one's tcp provider (REAL_LIBRARY).
// It aborts at a broken rule, lets writes overtake each other, and offers nothing to sleep on.
// It serves one endpoint.
#include <assert.h>
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), #name))
// Keeps an object's table as `real_<name>`, and gives the object the copy `name`.
#define WRAP(table, name) (real_##name = name = *(table), (table) = &name)

enum {
  kMemoryModes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
  kReceives = 64,
};
static const uint64_t kModes = FI_CONTEXT2 | FI_RX_CQ_DATA;

static struct fi_ops_fabric fabric_ops, real_fabric_ops;
static struct fi_ops_domain domain_ops, real_domain_ops;
static struct fi_ops_mr mr_ops, real_mr_ops;
static struct fi_ops_cq cq_ops, real_cq_ops;
static struct fi_ops_msg msg_ops, real_msg_ops;
static struct fi_ops_rma rma_ops, real_rma_ops;
static struct fid_ep* endpoint;
static void* receives[kReceives];
static size_t posted;

// The real key is the region's address, so that a writer can turn an address into an offset.
struct region {
  struct fid_mr mr, *real;
  const char* begin;
  size_t bytes;
  int is_bound;
};

static int close_region(struct fid* fid) { return fi_close(&((struct region*)fid)->real->fid); }

static int bind_region(struct fid* fid, struct fid* to, uint64_t flags) {
  ((struct region*)fid)->is_bound = to == &endpoint->fid;
  return 0;
}

static int enable_region(struct fid* fid, int command, void* argument) {
  struct region* region = (struct region*)fid;
  assert(command == FI_ENABLE && region->is_bound);
  region->mr.key = ~(uintptr_t)region->begin;
  region->mr.mem_desc = region;
  return 0;
}

static int reg(struct fid* domain, const void* begin, size_t bytes, uint64_t access,
               uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr** mr, void* context) {
  static struct fi_ops ops = {sizeof ops, close_region, bind_region, enable_region};
  struct region* region = malloc(sizeof *region);
  *region = (struct region){
      .mr = {.fid.ops = &ops, .key = FI_KEY_NOTAVAIL}, .begin = begin, .bytes = bytes};
  *mr = &region->mr;
  return real_mr_ops.reg(domain, begin, bytes, access, 0, (uintptr_t)begin, 0, &region->real, NULL);
}

static struct write {
  struct iovec from;
  struct fi_rma_iov to;
  struct fi_msg_rma message;
  uint64_t flags;
} held;

static ssize_t start(struct write* write) {
  write->message.msg_iov = &write->from, write->message.rma_iov = &write->to;
  return real_rma_ops.writemsg(endpoint, &write->message, write->flags);
}

static ssize_t writemsg(struct fid_ep* ep, const struct fi_msg_rma* message, uint64_t flags) {
  struct write write = {*message->msg_iov, *message->rma_iov, *message, flags};
  const struct region* source = message->desc[0];
  const char* from = write.from.iov_base;
  assert(from >= source->begin && from + write.from.iov_len <= source->begin + source->bytes);
  assert(write.from.iov_len && message->data >> 32 == 0);
  memset(message->context, 0xff, sizeof(struct fi_context2));
  write.to.key = ~write.to.key, write.to.addr -= write.to.key, write.message.desc = NULL;
  if (held.flags || rand() % 3) return start(&write);
  held = write;
  return 0;
}

static ssize_t receive(struct fid_ep* ep, void* into, size_t bytes, void* descriptor,
                       fi_addr_t source, void* context) {
  assert(posted < kReceives);
  receives[posted++] = context;
  return 0;
}

static ssize_t read_queue(struct fid_cq* queue, void* into, size_t most) {
  if (held.flags && rand() % 4 == 0 && start(&held) == 0) held.flags = 0;
  assert(posted);
  const ssize_t count = real_cq_ops.read(queue, into, most < posted ? most : posted);
  for (struct fi_cq_data_entry* entry = into; entry < (struct fi_cq_data_entry*)into + count;
       ++entry) {
    if (entry->flags & FI_REMOTE_WRITE) entry->op_context = receives[--posted];
  }
  return count;
}

static int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes,
                      struct fid_cq** queue, void* context) {
  if (attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  const int result = real_domain_ops.cq_open(domain, attributes, queue, context);
  WRAP((*queue)->ops, cq_ops)->read = read_queue;
  return result;
}

// The real provider sees none of the demands.
static struct fi_info* toggled(struct fi_info* info) {
  info->mode ^= kModes;
  info->domain_attr->mr_mode ^= kMemoryModes;
  return info;
}

static int open_endpoint(struct fid_domain* domain, struct fi_info* info, struct fid_ep** ep,
                         void* context) {
  const int result = real_domain_ops.endpoint(domain, toggled(info), ep, context);
  toggled(info)->rx_attr->size = kReceives;
  endpoint = *ep;
  WRAP(endpoint->rma, rma_ops)->writemsg = writemsg;
  WRAP(endpoint->msg, msg_ops)->recv = receive;
  return result;
}

static int open_domain(struct fid_fabric* fabric, struct fi_info* info, struct fid_domain** domain,
                       void* context) {
  const int result = real_fabric_ops.domain(fabric, toggled(info), domain, context);
  toggled(info);
  WRAP((*domain)->ops, domain_ops)->endpoint = open_endpoint;
  domain_ops.cq_open = open_queue;
  WRAP((*domain)->mr, mr_ops)->reg = reg;
  return result;
}

int fi_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** fabric, void* context) {
  const int result = REAL(fi_fabric)(attributes, fabric, context);
  WRAP((*fabric)->ops, fabric_ops)->domain = open_domain;
  return result;
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const struct fi_info* hints, struct fi_info** info) {
  assert((hints->mode & kModes) == kModes);
  assert((hints->domain_attr->mr_mode & kMemoryModes) == kMemoryModes);
  const int result =
      REAL(fi_getinfo)(version, node, service, flags, toggled(fi_dupinfo(hints)), info);
  if (result == 0) toggled(*info);
  return result;
}

uint32_t fi_version(void) { return REAL(fi_version)(); }
struct fi_info* fi_dupinfo(const struct fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int code) { return REAL(fi_strerror)(code); }
