// A pipe to one peer on a fabric, and the puts into that peer's staging.
//
// Each rank has an *inbox* for the other, a ring into which the other writes *chunks* of the pipe's
// bytes. A put is a write straight into the staging. Puts and chunks are numbered in one sequence,
// and a write's notice has its number. The receiver takes notices in that order, however they come.
// So a signal, which is a frame in a chunk, is seen only after all earlier puts have landed.
//
// Every write leaves from the *outbox*, a ring of registered memory, so no array is ever
// registered.
#pragma once

#include <deque>
#include <map>

#include "core/os/system.hpp"
#include "core/transport/fabric.hpp"

namespace plait {

// 32 bits, which is all that verbs and efa carry.
struct Notice {
  enum Kind : uint32_t { put, chunk, credit };
  static constexpr uint32_t kRanks = 1 << 10, kNumbers = 1 << 20;

  uint32_t sender : 10, kind : 2;
  uint32_t number : 20;  // of a credit: how many cache lines of the inbox have been read so far
};

class FabricPipe final : public Pipe {
 public:
  // What the pipes of a rank have in common.
  struct Shared {
    Fabric& fabric;
    uint32_t rank;
    size_t ring_bytes;  // a power of two, and the same on all ranks
    RemoteMemory staging;
  };

  explicit FabricPipe(const Shared& shared) : shared_(shared) {}

  // It takes nothing until it has the peer's card.
  std::string card();
  void connect(std::string_view card);
  bool is_connected() const { return peer_.has_value(); }

  size_t write(std::span<const Piece> pieces) override;
  size_t read(Destination room) override;
  bool prefers_batches() const override { return true; }
  bool broken() const override { return has_hung_up_ || !failure_.empty(); }
  size_t unacknowledged_bytes() const override { return broken() ? 0 : undelivered_bytes_; }

  // The payload is borrowed until `commit`. No chunk leaves before the puts that precede it.
  void put(size_t staging_offset, Piece payload) { puts_.push_back({staging_offset, payload}); }
  void commit();
  // Starts what had to wait, and returns whether there was any.
  bool advance();
  bool has_delivered_collectives() const;
  // The chunks so far hold frames of a collective.
  void note_collective() { collective_until_ = outbox_head_; }
  // Whether the provider has refused a write. Nothing tells when it would take it.
  bool must_retry() const { return must_retry_ && !broken(); }

  void on_notice(Notice notice);
  static void on_completion(Fabric::Context& context, const char* failure);

  void hang_up() { has_hung_up_ = true; }  // the peer has gone, and all its notices have come
  bool ended() const { return broken() && !unread_chunks_ && chunk_.empty(); }
  const std::string& failure() const { return failure_; }

 private:
  struct Peer {
    uint64_t address;
    RemoteMemory inbox, staging;
  };
  struct Put {
    size_t offset;
    Piece payload;
    std::vector<std::byte> copy;
  };
  struct Write : Fabric::Context {
    FabricPipe* pipe;
    uint64_t outbox_end;
    size_t pipe_bytes = 0;                      // of a chunk
    size_t staging_begin = 0, staging_end = 0;  // of a put
    bool is_complete = false;
  };
  using ChunkLength = uint64_t;

  size_t most_bytes_per_write() const;
  std::span<std::byte> outbox_room(size_t most) const;
  Write* start(Piece source, RemoteMemory target, Notice::Kind kind, uint32_t number);
  bool start_puts();
  bool return_credit();

  const Shared shared_;
  LocalMemory inbox_, outbox_;
  std::optional<Peer> peer_;
  std::string failure_;
  bool has_hung_up_ = false, must_retry_ = false;

  // Positions in a ring count bytes from the start, and are whole cache lines.
  std::deque<Put> puts_;
  std::deque<Write> writes_;
  uint32_t next_number_ = 0;
  uint64_t outbox_head_ = 0, outbox_tail_ = 0, collective_until_ = 0;
  uint64_t peer_written_ = 0, peer_read_ = 0;  // in the peer's inbox
  size_t undelivered_bytes_ = 0;

  uint32_t awaited_number_ = 0;
  std::map<uint32_t, bool> early_;  // by number: whether it is a chunk
  size_t unread_chunks_ = 0;
  Piece chunk_;  // the rest of the one that is being read
  uint64_t chunk_end_ = 0, inbox_read_ = 0, credited_ = 0;
};

}  // namespace plait
