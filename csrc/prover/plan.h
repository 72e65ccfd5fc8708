// The columns of a plan. plait.check has validated them: every index here is in range.
#pragma once

#include <cstdint>
#include <span>

namespace plait::prover {

using Column = std::span<const int64_t>;

constexpr int kNone = -1;

enum TaskKind { kCopy, kReduce, kSignal, kWait };
enum Buffer { kInput, kOutput, kScratch, kBuffers };

// A suspect task is part of a race, so what it writes is unknown. A broken one has slices that do
// not fit each other or their buffers.
enum Health { kSound, kSuspect, kBroken };

struct Slice {
  int64_t rank, buffer, start, length;
};

struct Plan {
  Column hosts, stream_ranks;
  Column initial, one_bit, capacity, receiver;  // per channel; the receiver is a rank, or kNone
  Column kind, stream, channel, sources, origin, health, slice_offsets;
  Column slice_rank, slice_buffer, slice_start, slice_length;
  Column sizes, bases;  // per rank and buffer; a base is where the buffer begins in its array
  Column in_place;      // per rank: input and output are one array
  bool also_separate;   // the proof must also hold for ranks whose buffers lie apart
  bool states_result;   // false for a custom collective

  int ranks() const { return hosts.size(); }
  int tasks() const { return kind.size(); }
  int rank_of(int task) const { return stream_ranks[stream[task]]; }
  bool crosses_hosts(int task, int rank) const { return hosts[rank_of(task)] != hosts[rank]; }

  Slice slice(int64_t row) const {
    return {slice_rank[row], slice_buffer[row], slice_start[row], slice_length[row]};
  }
  Slice whole(int64_t rank, int64_t buffer) const {
    return {rank, buffer, 0, sizes[rank * kBuffers + buffer]};
  }
  int64_t base(const Slice& part) const { return bases[part.rank * kBuffers + part.buffer]; }
  int64_t array(const Slice& part, bool apart = false) const {
    bool shared = part.buffer == kOutput && in_place[part.rank] && !apart;
    return part.rank * kBuffers + (shared ? int64_t{kInput} : part.buffer);
  }

  // That is no write. With `apart`, input and output are taken to be two arrays.
  bool copies_onto_itself(int task, const Slice& destination, bool apart) const {
    const Slice source = slice(slice_offsets[task]);
    return kind[task] == kCopy && array(source, apart) == array(destination, apart) &&
           base(source) + source.start == base(destination) + destination.start;
  }
};

}  // namespace plait::prover
