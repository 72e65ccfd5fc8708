// Carries out copies and reductions: it finds where their operands lie, and picks the loop.
#pragma once

#include <mutex>
#include <vector>

#include "core/courier.hpp"
#include "core/crew.hpp"
#include "core/held_copy.hpp"
#include "core/invocation.hpp"
#include "core/links.hpp"

namespace plait {

// What one thread needs to run a stream. It only grows, so a repeated call allocates nothing.
struct Lane {
  std::vector<std::byte*> pointers;
  std::vector<std::byte> outbox;  // for a reduction that goes only to other hosts
  std::vector<uint32_t> signalled, written_to;
  Courier courier;
};

class Mover {
 public:
  Mover(Group& group, Links& links, std::mutex& links_mutex, Crew& crew);

  void start(const Invocation& invocation);
  void place_arrays(size_t rank, std::array<std::byte*, 2> arrays);
  void start_round(const Binding& binding, uint64_t epoch, size_t round);

  // `has_crew`: no other stream is using it. `has_next_round`: so far as is known yet.
  void move(const Step& step, Lane& lane, bool has_crew, bool has_next_round);

 private:
  // Nothing below this size is streamed, held, timed or shared out.
  static constexpr size_t kLargeBytes = Courier::kLeastBytes;

  struct Bases {
    std::array<std::byte*, 2> arrays;
    std::byte* staging;  // null on another host
  };

  std::span<const Operand> operands_of(const Step& step) const;
  std::byte* locate(const Operand& operand, size_t offset, bool rides_flag) const;
  void move_large(const Step& step, Operands operands, Lane& lane, bool has_crew,
                  bool has_next_round);
  uint64_t streamed_destinations(const Step& step) const;
  bool may_hold(const Step& step) const;
  void share_out(Kernel kernel, const Operands& operands);
  void write_to_other_hosts(const Step& step, Piece data, Lane& lane);

  Group& group_;
  Links& links_;
  std::mutex& links_mutex_;
  Crew& crew_;
  const bool is_pair_;  // of ranks on one host

  std::vector<Bases> bases_;  // by rank
  const Invocation* invocation_ = nullptr;
  const Binding* binding_ = nullptr;
  uint64_t epoch_ = 0;
  size_t round_ = 0, half_offset_ = 0, swap_ = 0;
  HeldCopy held_;
};

inline void Mover::start(const Invocation& invocation) {
  invocation_ = &invocation;
  place_arrays(group_.rank, invocation.arrays);
}

inline void Mover::place_arrays(size_t rank, std::array<std::byte*, 2> arrays) {
  bases_[rank].arrays = arrays;
}

inline void Mover::start_round(const Binding& binding, uint64_t epoch, size_t round) {
  binding_ = &binding;
  epoch_ = epoch;
  round_ = round;
  half_offset_ = epoch % 2 * group_.layout.half_bytes;
  swap_ = is_pair_ && binding.swaps_staging ? epoch / 2 % 2 : 0;
}

}  // namespace plait
