#include "core/transport/framed_transport.hpp"

#include <stdexcept>

namespace plait {
namespace {

[[noreturn]] void reject(size_t peer, const char* what) {
  throw std::runtime_error("rank " + std::to_string(peer) + " sent " + what);
}

}  // namespace

void FramedTransport::put(size_t peer, size_t staging_offset, Piece payload) {
  link(peer).queue({.kind = FrameKind::write, .id = staging_offset, .bytes = payload.size()},
                   payload);
}

void FramedTransport::signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal) {
  Frame frame{.kind = FrameKind::signal, .id = epoch % 2 * group_.layout.flags + flag};
  frame.signal = signal;
  link(peer).queue(frame);
}

bool FramedTransport::has_sent_all() const {
  return std::ranges::none_of(
      links_, [](const auto& link) { return link && link->holds_collective() && !link->broken(); });
}

void FramedTransport::send_heartbeat(const Heartbeat& heartbeat) {
  Frame frame{.kind = FrameKind::heartbeat};
  frame.heartbeat = heartbeat;
  for (const size_t peer : connected_) {
    if (!link(peer).holds_heartbeat()) link(peer).queue(frame);
    link(peer).advance(false);
  }
}

std::span<std::byte> FramedTransport::on_header(size_t peer, const Frame& frame) {
  if (frame.kind > FrameKind::heartbeat) reject(peer, "a frame of no known kind");
  if (frame.kind == FrameKind::signal || frame.kind == FrameKind::heartbeat) return {};
  if (frame.kind != FrameKind::write) return messages_.on_header(peer, frame);
  const size_t staging_bytes = 2 * group_.layout.half_bytes;
  if (frame.id > staging_bytes || frame.bytes > staging_bytes - frame.id) {
    reject(peer, "a write that leaves the staging area");
  }
  return {group_.own().staging(0) + frame.id, frame.bytes};
}

void FramedTransport::on_payload(size_t peer, const Frame& frame) {
  if (frame.kind == FrameKind::write) return;
  if (frame.kind == FrameKind::heartbeat) return void(heartbeats_[peer] = frame.heartbeat);
  if (frame.kind != FrameKind::signal) return messages_.on_payload(peer, frame);
  const size_t flags = group_.layout.flags;
  if (frame.id >= 2 * flags) reject(peer, "a signal to a flag that does not exist");
  group_.own().flag(frame.id / flags, frame.id % flags).raise(frame.signal);
}

}  // namespace plait
