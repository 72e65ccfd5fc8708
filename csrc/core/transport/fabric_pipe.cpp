#include "core/transport/fabric_pipe.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace plait {
namespace {

// It is followed by the provider's name, a zero and the endpoint's name.
struct FabricCard {
  RemoteMemory inbox, staging;
};

}  // namespace

std::string FabricPipe::card() {
  if (outbox_.bytes.empty()) {
    // A credit has nothing to write, but not every provider takes an empty write.
    inbox_ = shared_.fabric.allocate(shared_.ring_bytes + kCacheLine, true);
    outbox_ = shared_.fabric.allocate(shared_.ring_bytes, false);
  }
  const FabricCard card{inbox_.remote, shared_.staging};
  return std::string(reinterpret_cast<const char*>(&card), sizeof card) +
         shared_.fabric.provider() + '\0' + shared_.fabric.name();
}

void FabricPipe::connect(std::string_view text) {
  FabricCard card;
  const size_t zero = text.find('\0', sizeof card);
  if (peer_ || outbox_.bytes.empty() || zero == text.npos)
    throw std::invalid_argument("no link awaits this card");
  std::memcpy(&card, text.data(), sizeof card);
  const std::string theirs(text.substr(sizeof card, zero - sizeof card));
  if (const std::string ours = shared_.fabric.provider(); ours != theirs) {
    failure_ = "libfabric: one end has the provider " + ours + " and the other " + theirs +
               "; FI_PROVIDER chooses one";
    return;
  }
  peer_ =
      Peer{shared_.fabric.add_peer(std::string(text.substr(zero + 1))), card.inbox, card.staging};
}

size_t FabricPipe::most_bytes_per_write() const {
  return std::min(shared_.ring_bytes / 4, std::bit_floor(shared_.fabric.most_bytes_per_write()));
}

// Nothing wraps around the end of a ring: a write is cut short there.
std::span<std::byte> FabricPipe::outbox_room(size_t most) const {
  if (!peer_ || broken()) return {};
  const size_t ring = shared_.ring_bytes, at = outbox_head_ % ring;
  const size_t free = ring - (outbox_head_ - outbox_tail_);
  return outbox_.bytes.subspan(at, std::min({most, most_bytes_per_write(), free, ring - at}));
}

FabricPipe::Write* FabricPipe::start(Piece source, RemoteMemory target, Notice::Kind kind,
                                     uint32_t number) {
  const Notice notice{shared_.rank, kind, number % Notice::kNumbers};
  Write& write =
      writes_.emplace_back(Write{{}, this, outbox_head_ + round_up(source.size(), kCacheLine)});
  try {
    must_retry_ = !shared_.fabric.write(source, outbox_.descriptor, peer_->address, target,
                                        std::bit_cast<uint32_t>(notice), write);
  } catch (const FabricError& error) {
    failure_ = std::string("libfabric: ") + error.what();
  }
  if (must_retry_ || broken()) {
    writes_.pop_back();
    return nullptr;
  }
  outbox_head_ = write.outbox_end;
  return &write;
}

bool FabricPipe::start_puts() {
  bool any = false;
  while (!puts_.empty()) {
    Put& put = puts_.front();
    const auto room = outbox_room(put.payload.size());
    const size_t end = put.offset + room.size();
    // Two writes to the same bytes could land in either order.
    const auto is_in_the_way = [&](const Write& write) {
      return !write.is_complete && write.staging_begin < end && put.offset < write.staging_end;
    };
    if (room.empty() || std::ranges::any_of(writes_, is_in_the_way)) break;
    std::memcpy(room.data(), put.payload.data(), room.size());
    Write* const write = start(room, peer_->staging + put.offset, Notice::put, next_number_);
    if (!write) break;
    ++next_number_;
    write->staging_begin = std::exchange(put.offset, end), write->staging_end = end;
    collective_until_ = outbox_head_;
    put.payload = put.payload.subspan(room.size());
    if (put.payload.empty()) puts_.pop_front();
    any = true;
  }
  return any;
}

void FabricPipe::commit() {
  start_puts();
  if (broken()) puts_.clear();
  for (auto put = puts_.rbegin(); put != puts_.rend() && put->copy.empty(); ++put) {
    put->copy.assign(put->payload.begin(), put->payload.end());
    put->payload = put->copy;
  }
}

size_t FabricPipe::write(std::span<const Piece> pieces) {
  if (!puts_.empty()) return 0;
  const size_t ring = shared_.ring_bytes, at = peer_written_ % ring;
  const auto room = outbox_room(std::min(ring - at, ring - (peer_written_ - peer_read_)));
  if (room.empty()) return 0;
  size_t filled = sizeof(ChunkLength);
  for (const Piece piece : pieces) {
    const Piece part = piece.first(std::min(piece.size(), room.size() - filled));
    if (!part.empty()) std::memcpy(room.data() + filled, part.data(), part.size());
    filled += part.size();
  }
  const ChunkLength bytes = filled - sizeof(ChunkLength);
  std::memcpy(room.data(), &bytes, sizeof bytes);
  Write* const write = start(room.first(filled), peer_->inbox + at, Notice::chunk, next_number_);
  if (!write) return 0;
  ++next_number_;
  peer_written_ += round_up(filled, kCacheLine);
  undelivered_bytes_ += write->pipe_bytes = bytes;
  return bytes;
}

size_t FabricPipe::read(Destination room) {
  if (chunk_.empty()) {
    if (!unread_chunks_) return 0;
    const Piece rest =
        inbox_.bytes.first(shared_.ring_bytes).subspan(inbox_read_ % shared_.ring_bytes);
    ChunkLength bytes;
    std::memcpy(&bytes, rest.data(), sizeof bytes);
    if (!bytes || bytes > rest.size() - sizeof bytes)
      throw std::runtime_error("a peer sent a chunk that leaves the inbox");
    --unread_chunks_;
    chunk_ = rest.subspan(sizeof bytes, bytes);
    chunk_end_ = inbox_read_ + round_up(sizeof bytes + bytes, kCacheLine);
  }
  const size_t bytes = std::min(room.bytes.size(), chunk_.size());
  std::memcpy(room.bytes.data(), chunk_.data(), bytes);
  if ((chunk_ = chunk_.subspan(bytes)).empty()) inbox_read_ = chunk_end_;
  return bytes;
}

// A credit needs no room in the inbox, so two full pipes cannot wait for each other.
bool FabricPipe::return_credit() {
  if (inbox_read_ - credited_ < shared_.ring_bytes / 4) return false;
  const auto room = outbox_room(sizeof(uint64_t));
  if (room.empty() ||
      !start(room, peer_->inbox + shared_.ring_bytes, Notice::credit, inbox_read_ / kCacheLine)) {
    return false;
  }
  credited_ = inbox_read_;
  return true;
}

bool FabricPipe::advance() {
  const bool has_credited = return_credit();
  return start_puts() || has_credited;
}

bool FabricPipe::has_delivered_collectives() const {
  return broken() || (puts_.empty() && outbox_tail_ >= collective_until_);
}

void FabricPipe::on_notice(Notice notice) {
  if (inbox_.bytes.empty()) throw std::runtime_error("a peer wrote before its link was opened");
  if (notice.kind == Notice::credit) {
    // One that a later credit has overtaken seems to lie far ahead.
    const uint64_t lines = (notice.number - peer_read_ / kCacheLine) % Notice::kNumbers;
    if (lines * kCacheLine <= peer_written_ - peer_read_) peer_read_ += lines * kCacheLine;
    return;
  }
  bool is_chunk = notice.kind == Notice::chunk;
  if (notice.number != awaited_number_) return void(early_[notice.number] = is_chunk);
  for (;;) {
    unread_chunks_ += is_chunk;
    awaited_number_ = (awaited_number_ + 1) % Notice::kNumbers;
    const auto next = early_.extract(awaited_number_);
    if (!next) return;
    is_chunk = next.mapped();
  }
}

void FabricPipe::on_completion(Fabric::Context& context, const char* failure) {
  Write& write = static_cast<Write&>(context);
  FabricPipe& pipe = *write.pipe;
  write.is_complete = true;
  if (failure && pipe.failure_.empty()) pipe.failure_ = std::string("libfabric: ") + failure;
  for (; !pipe.writes_.empty() && pipe.writes_.front().is_complete; pipe.writes_.pop_front()) {
    pipe.outbox_tail_ = pipe.writes_.front().outbox_end;
    pipe.undelivered_bytes_ -= pipe.writes_.front().pipe_bytes;
  }
}

}  // namespace plait
