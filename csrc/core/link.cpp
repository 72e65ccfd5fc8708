#include "core/link.hpp"

namespace plait {
namespace {

// So that one busy link holds up neither the others nor the other direction.
constexpr size_t kBytesPerTurn = 128 << 10;

}  // namespace

void Link::queue(const Frame& frame, Piece payload, Transfer* owner) {
  outgoing_.push_back({frame, payload, owner});
  collective_frames_ += frame.kind >= FrameKind::write;
  sent_messages_ |= owner != nullptr;
}

void Link::send(const Frame& frame, Piece payload, Transfer* owner) {
  const Piece pieces[] = {std::as_bytes(std::span(&frame, 1)), payload};
  const size_t bytes = has_output() || pipe_->prefers_batches() ? 0 : pipe_->write(pieces);
  moved_ |= bytes > 0;
  if (bytes < sizeof frame + payload.size()) {
    queue(frame, payload, owner);
    mark_written(bytes);
  } else if (owner) {
    listener_.on_written(*owner);
  }
}

bool Link::advance(bool may_read) {
  bool any = has_output() && flush();
  if (may_read && drain()) {
    if (has_output()) flush();  // the answers to what was just read
    any = true;
  }
  moved_ |= any;
  return any;
}

void Link::commit() {
  while (holds_collective() && flush()) {
  }
  if (!holds_collective()) return;
  for (Outgoing& out : outgoing_) {
    if (out.frame.kind != FrameKind::write || !out.copy.empty()) continue;
    out.copy.assign(out.payload.begin(), out.payload.end());
    out.payload = out.copy;
  }
}

bool Link::flush() {
  size_t total = 0;
  while (!outgoing_.empty() && total < kBytesPerTurn) {
    std::array<Piece, Pipe::kMaxPieces> pieces;
    size_t count = 0;
    for (auto out = outgoing_.begin(); out != outgoing_.end() && count < pieces.size(); ++out) {
      pieces[count++] = std::as_bytes(std::span(&out->frame, 1)).subspan(out->header_written);
      pieces[count++] = out->payload;
    }
    const size_t bytes = pipe_->write(std::span(pieces).first(count));
    if (bytes == 0) break;
    total += bytes;
    mark_written(bytes);
  }
  return total > 0;
}

void Link::mark_written(size_t bytes) {
  while (bytes > 0) {
    Outgoing& out = outgoing_.front();
    const size_t of_header = std::min(bytes, sizeof(Frame) - out.header_written);
    const size_t of_payload = std::min(bytes - of_header, out.payload.size());
    bytes -= of_header + of_payload;
    out.header_written += of_header;
    out.payload = out.payload.subspan(of_payload);
    if (out.header_written < sizeof(Frame) || !out.payload.empty()) return;
    Transfer* owner = out.owner;
    collective_frames_ -= out.frame.kind >= FrameKind::write;
    outgoing_.pop_front();
    if (owner) listener_.on_written(*owner);
  }
}

bool Link::drain() {
  size_t total = 0;
  while (total < kBytesPerTurn) {
    const bool in_header = header_read_ < sizeof(Frame);
    const size_t bytes =
        in_header
            ? pipe_->read({std::as_writable_bytes(std::span(&incoming_, 1)).subspan(header_read_)})
            : read_payload();
    if (bytes == 0) break;
    total += bytes;
    if (!in_header) {
      unread_payload_.bytes = unread_payload_.bytes.subspan(bytes);
    } else if ((header_read_ += bytes) == sizeof(Frame)) {
      const auto payload = listener_.on_header(peer_, incoming_);
      // The sender has its copy, and in an exchange each rank has both.
      unread_payload_ = {payload, outgrows_caches((has_output() ? 4 : 2) * payload.size())};
    }
    if (header_read_ == sizeof(Frame) && unread_payload_.bytes.empty()) {
      header_read_ = 0;
      listener_.on_payload(peer_, incoming_);
    }
  }
  return total > 0;
}

size_t Link::read_payload() {
  if (has_output() && outgoing_.front().header_written == sizeof(Frame)) {
    if (const size_t bytes = pipe_->trade(unread_payload_, outgoing_.front().payload)) {
      mark_written(bytes);
      return bytes;
    }
  }
  return pipe_->read(unread_payload_);
}

}  // namespace plait
