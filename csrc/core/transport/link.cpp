#include "core/transport/link.hpp"

namespace plait {
namespace {

// So that one busy link holds up neither the others nor the other direction.
constexpr size_t kBytesPerTurn = 128 << 10;

// A link is congested if a backlog outlasts this, which is longer than a delayed acknowledgement.
constexpr auto kSamplePeriod = std::chrono::milliseconds(100);
constexpr size_t kSlowBytesPerSample = 1 << 20;
// A slow link's packets come in bursts.
constexpr auto kLongestLull = std::chrono::milliseconds(600);

}  // namespace

void Link::queue(const Frame& frame, Piece payload, Transfer* owner) {
  outgoing_.push_back({frame, payload, owner});
  collective_frames_ += frame.is_of_collective();
  holds_heartbeat_ |= frame.kind == FrameKind::heartbeat;
}

void Link::send(const Frame& frame, Piece payload, Transfer* owner) {
  const Piece pieces[] = {std::as_bytes(std::span(&frame, 1)), payload};
  const size_t bytes = has_output() || pipe_->prefers_batches() ? 0 : pipe_->write(pieces);
  if (bytes < sizeof frame + payload.size()) {
    queue(frame, payload, owner);
    return mark_written(bytes);
  }
  sent_until_ = bytes_written_ += bytes;
  if (owner) listener_.on_written(*owner);
}

bool Link::advance(bool may_read) {
  bool any = has_output() && flush();
  if (may_read && drain()) {
    if (has_output()) flush();  // the answers to what was just read
    any = true;
  }
  return any;
}

// A pipe counts its own headers too, so a heartbeat would seem to take earlier bytes back.
uint64_t Link::acknowledged_bytes() const {
  const uint64_t unacknowledged = std::min<uint64_t>(pipe_->unacknowledged_bytes(), bytes_written_);
  return acknowledged_ = std::max(acknowledged_, bytes_written_ - unacknowledged);
}

Traffic Link::look() {
  const uint64_t acknowledged = acknowledged_bytes();
  const uint64_t earlier = std::exchange(acknowledged_at_look_, acknowledged);
  Traffic traffic = std::exchange(read_since_look_, {});
  traffic.any |= earlier < std::min(acknowledged, sent_until_);
  traffic.of_collective |= earlier < std::min(acknowledged, collective_sent_until_);
  sample_.has_moved_since |= traffic.any;

  const auto now = Clock::now();
  if (now - sample_.at >= kSamplePeriod) {
    const bool is_inside_frame = header_read_ > 0;
    const bool sends_slowly = acknowledged < sample_.sent_until;
    const bool reads_slowly = is_inside_frame && sample_.is_inside_frame &&
                              (frames_read_ == sample_.frames_read ||
                               bytes_read_ - sample_.bytes_read < kSlowBytesPerSample);
    if (sample_.has_moved_since && (sends_slowly || reads_slowly)) {
      congested_until_ = now + kLongestLull;
    }
    sample_ = {now, sent_until_, bytes_read_, frames_read_, is_inside_frame};
  }
  traffic.is_congested = now < congested_until_;
  return traffic;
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
    bytes_written_ += of_header + of_payload;
    if (out.frame.kind != FrameKind::heartbeat) sent_until_ = bytes_written_;
    if (out.frame.is_of_collective()) collective_sent_until_ = bytes_written_;
    out.header_written += of_header;
    out.payload = out.payload.subspan(of_payload);
    if (out.header_written < sizeof(Frame) || !out.payload.empty()) return;
    Transfer* owner = out.owner;
    collective_frames_ -= out.frame.is_of_collective();
    holds_heartbeat_ &= out.frame.kind != FrameKind::heartbeat;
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
    if (header_read_ < sizeof(Frame)) continue;
    read_since_look_.any |= incoming_.kind != FrameKind::heartbeat;
    read_since_look_.of_collective |= incoming_.is_of_collective();
    if (unread_payload_.bytes.empty()) {
      header_read_ = 0;
      ++frames_read_;
      listener_.on_payload(peer_, incoming_);
    }
  }
  bytes_read_ += total;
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
