#include "memory.h"

#include <algorithm>
#include <utility>

namespace plait::prover {

// Calls visit(interval, range), where the range is in the buffer that the slice names.
void Memory::each_interval(const Slice& part, auto visit) {
  Array& array = arrays_[plan_.array(part)];
  int64_t base = plan_.base(part);
  auto entry = cut(array, base + part.start);
  for (auto end = cut(array, base + part.start + part.length); entry != end;) {
    auto& [start, interval] = *entry++;
    Budget::spend(Budget::kVisit + interval.reads.size());
    visit(interval, Slice{part.rank, part.buffer, start - base, entry->first - start});
  }
}

Memory::Memory(const Plan& plan, const Lanes& lanes, Links& links, Values& values, Faults& faults,
               Flow* flow)
    : plan_(plan),
      lanes_(lanes),
      links_(links),
      values_(values),
      faults_(faults),
      flow_(flow),
      arrays_(plan.ranks() * kBuffers),
      exited_(plan.ranks()) {
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    for (int buffer : {kInput, kOutput, kScratch}) {
      Slice whole = plan.whole(rank, buffer);
      arrays_[plan.array(whole)].try_emplace(0);
      arrays_[plan.array(whole)].try_emplace(plan.base(whole) + whole.length);
    }
    Slice input = plan.whole(rank, kInput);
    each_interval(input, [&](Interval& interval, Slice) {
      interval.value = {rank, -plan.base(input)};
      interval.names = 1 << kInput;
    });
  }
}

int64_t Memory::run(int task, const Clock& clock) {
  int64_t first = plan_.slice_offsets[task], end = plan_.slice_offsets[task + 1];
  int64_t first_destination = first + plan_.sources[task];
  if (plan_.health[task] == kBroken) {
    for (int64_t row = first_destination; row < end; ++row) {
      write_unknown(task, plan_.slice(row), clock);
    }
    return 0;
  }
  int64_t length = plan_.slice_length[first];
  if (length == 0) return 0;
  if (flow_) flow_->run(task, clock);

  read_pieces_.clear();
  cursors_.clear();
  for (int64_t row = first; row < first_destination; ++row) {
    cursors_.push_back(read_pieces_.size());
    read(task, plan_.slice(row), clock);
  }
  if (overlaps_itself(task) || plan_.health[task] == kSuspect) {
    pieces_.assign(1, {length, {kUnknown}});
  } else {
    combine(length);
  }
  bool has_written = false;
  for (int64_t row = first_destination; row < end; ++row) {
    if (plan_.copies_onto_itself(task, plan_.slice(row), plan_.also_separate)) continue;
    write(task, plan_.slice(row), clock);
    has_written = true;
  }
  if (!has_written) return 0;

  int64_t count = values_.contributions(pieces_[0].value);
  auto agrees = [&](const Piece& piece) { return values_.contributions(piece.value) == count; };
  return std::ranges::all_of(pieces_, agrees) ? count : kNone;
}

void Memory::exit(int rank, const Clock& clock) {
  exited_[rank] = true;
  if (flow_) flow_->exit(rank, clock);
  for (int buffer : {kInput, kOutput}) {
    each_interval(plan_.whole(rank, buffer), [&](Interval& interval, Slice range) {
      auto check = [&](const Access& access) {
        if (access.buffer == buffer && !clock.covers(access.event)) {
          faults_.add(kAfterExit, access.task, kNone, range);
        }
      };
      check(interval.write);
      std::ranges::for_each(interval.reads, check);
    });
  }
}

void Memory::add_results(int rank, Vector<Result>& results) {
  if (!exited_[rank]) return;
  each_interval(plan_.whole(rank, kOutput), [&](Interval& interval, Slice range) {
    Value value = interval.value.shifted(plan_.base(range) + range.start);
    bool is_current = !plan_.also_separate || interval.names & (1 << kOutput);
    results.push_back({rank, range.start, range.length, value, values_.prefix(value.tree),
                       interval.write.task, is_current});
  });
}

void Memory::check_call_bounds(int task, const Slice& part, const Clock& clock) {
  if (part.buffer == kScratch || part.rank == plan_.rank_of(task)) return;
  if (!lanes_.follows_entry(part.rank, clock)) faults_.add(kBeforeEntry, task, kNone, part);
  if (exited_[part.rank]) faults_.add(kAfterExit, task, kNone, part);
}

// Sorted, because a task may have a slice for each of a thousand ranks.
bool Memory::overlaps_itself(int task) {
  int64_t first = plan_.slice_offsets[task], length = plan_.slice_length[first];
  if (length == 1) return false;
  extents_.clear();
  for (int64_t row = first; row < plan_.slice_offsets[task + 1]; ++row) {
    Slice part = plan_.slice(row);
    bool is_source = row < first + plan_.sources[task];
    extents_.push_back({plan_.array(part), plan_.base(part) + part.start, is_source, row});
  }
  // Of slices that coincide a destination is kept. Lengths are equal, so a slice that overlaps any
  // other overlaps its neighbour.
  std::ranges::sort(extents_);
  auto position = [](const auto& extent) { return std::pair(extent[0], extent[1]); };
  extents_.erase(std::ranges::unique(extents_, {}, position).begin(), extents_.end());
  for (size_t index = 1; index < extents_.size(); ++index) {
    auto [left_array, left_start, left_is_source, left_row] = extents_[index - 1];
    auto [array, start, is_source, row] = extents_[index];
    int64_t shared = left_start + length - start;
    if (array != left_array || shared <= 0 || (is_source && left_is_source)) continue;
    Slice range = plan_.slice(is_source ? left_row : row);
    range.start += is_source ? length - shared : 0;
    range.length = shared;
    bool in_place = plan_.slice_buffer[row] != plan_.slice_buffer[left_row];
    faults_.add(kSelfOverlap, task, kNone, range, in_place);
    if (flow_) flow_->add_hazard({kSelfOverlap, task, kNone, range, in_place, 0}, 0, length);
    return true;
  }
  return false;
}

void Memory::read(int task, const Slice& part, const Clock& clock) {
  check_call_bounds(task, part, clock);
  Access access{task, int(part.buffer), clock.now, {}};
  each_interval(part, [&](Interval& interval, Slice range) {
    const Access& last = interval.write;
    Value value = interval.value.shifted(plan_.base(part) + part.start);
    bool is_current = !plan_.also_separate || interval.names & (1 << part.buffer);
    if (!last.precedes(access, clock, links_)) {
      faults_.add(kReadAfterWrite, task, last.task, range, last.buffer != part.buffer);
    } else if (value.tree != kUnknown && plan_.health[task] == kSound) {
      if (value.tree == kUnwritten || (!is_current && last.task == kNone)) {
        faults_.add(kUninitialized, task, kNone, range);
      } else if (!is_current) {
        faults_.add(kOverwritten, task, last.task, range, true);
      }
    }
    if (flow_ && !is_current && last.task != kNone && value.tree != kUnknown) {
      flow_->add_hazard({kOverwritten, task, last.task, range, true, 0}, range.start - part.start,
                        range.length);
    }
    std::erase_if(interval.reads, [&](const Access& read) { return clock.covers(read.event); });
    interval.reads.push_back(access);
    int64_t end = range.start + range.length - part.start;
    read_pieces_.push_back({end, is_current ? value : Value{kUnknown}});
  });
}

// Reduces the sources' pieces to pieces_, which end wherever a source's piece does.
void Memory::combine(int64_t length) {
  pieces_.clear();
  for (int64_t end = 0; end < length;) {
    Budget::spend(Budget::kVisit * cursors_.size());
    int64_t start = std::exchange(end, length);
    operands_.clear();
    for (size_t& cursor : cursors_) {
      cursor += read_pieces_[cursor].end == start;
      end = std::min(end, read_pieces_[cursor].end);
      operands_.push_back(read_pieces_[cursor].value);
    }
    Value value = values_.reduce(operands_);
    if (!pieces_.empty() && pieces_.back().value == value) pieces_.pop_back();
    pieces_.push_back({end, value});
  }
}

void Memory::write(int task, const Slice& part, const Clock& clock) {
  check_call_bounds(task, part, clock);
  Access access{task, int(part.buffer), clock.now, {}};
  if (plan_.crosses_hosts(task, part.rank) && plan_.health[task] != kBroken) {
    access.link_position = links_.write(plan_.stream[task], part.rank, task);
  }
  Array& array = arrays_[plan_.array(part)];
  int64_t base = plan_.base(part), start = 0;
  for (const Piece& piece : pieces_) {
    Value value = piece.value.shifted(-base - part.start);
    const Interval* before = nullptr;
    Slice written{part.rank, part.buffer, part.start + start, piece.end - start};
    each_interval(written, [&](Interval& interval, Slice range) {
      auto check = [&](Cause cause, const Access& other) {
        if (other.precedes(access, clock, links_)) return;
        faults_.add(cause, task, other.task, range, other.buffer != part.buffer);
      };
      check(kWriteAfterWrite, interval.write);
      for (const Access& read : interval.reads) check(kWriteAfterRead, read);
      // Writing the value that is already there leaves the other name current.
      unsigned names = (interval.value == value ? interval.names : 0) | 1 << part.buffer;
      if (before && before->names == names) {
        array.erase(base + range.start);
      } else {
        interval = {value, names, access, {}};
        before = &interval;
      }
    });
    start = piece.end;
  }
}

// Where a destination leaves its buffer, any part of that buffer may have been meant.
void Memory::write_unknown(int task, const Slice& part, const Clock& clock) {
  Slice whole = plan_.whole(part.rank, part.buffer);
  if (part.start >= 0 && part.length > 0 && part.length <= whole.length - part.start &&
      !plan_.crosses_hosts(task, part.rank)) {
    pieces_.assign(1, {part.length, {kUnknown}});
    write(task, part, clock);
  } else {
    each_interval(whole, [](Interval& interval, Slice) { interval.value = {kUnknown}; });
  }
}

}  // namespace plait::prover
