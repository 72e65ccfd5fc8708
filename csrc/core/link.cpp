#include "core/link.hpp"

namespace plait {
namespace {

// So that one busy link holds up neither the others nor the other direction.
constexpr size_t kBytesPerTurn = 128 << 10;

}  // namespace

bool Link::flush() {
  size_t total = 0;
  while (!outgoing_.empty() && total < kBytesPerTurn) {
    Outgoing& out = outgoing_.front();
    const auto head = std::as_bytes(std::span(&out.frame, 1)).subspan(out.header_written);
    const size_t bytes = pipe_->write(head, out.payload);
    if (bytes == 0) break;
    total += bytes;
    const size_t of_head = std::min(bytes, head.size());
    out.header_written += of_head;
    out.payload = out.payload.subspan(bytes - of_head);
    if (out.header_written < sizeof(Frame) || !out.payload.empty()) continue;
    Transfer* owner = out.owner;
    outgoing_.pop_front();
    if (owner) listener_.on_written(*owner);
  }
  return total > 0;
}

bool Link::drain() {
  size_t total = 0;
  while (total < kBytesPerTurn) {
    const bool in_header = header_read_ < sizeof(Frame);
    const size_t bytes = pipe_->read(
        in_header ? std::as_writable_bytes(std::span(&incoming_, 1)).subspan(header_read_)
                  : unread_payload_);
    if (bytes == 0) break;
    total += bytes;
    if (!in_header) {
      unread_payload_ = unread_payload_.subspan(bytes);
    } else if ((header_read_ += bytes) == sizeof(Frame)) {
      unread_payload_ = listener_.on_header(peer_, incoming_);
    }
    if (header_read_ == sizeof(Frame) && unread_payload_.empty()) {
      header_read_ = 0;
      listener_.on_payload(peer_, incoming_);
    }
  }
  return total > 0;
}

}  // namespace plait
