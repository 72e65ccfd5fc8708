#include "flow.h"

#include <algorithm>
#include <utility>

namespace plait::prover {
namespace {

// Sorts spans, and joins those that touch.
void tidy(auto& spans) {
  Budget::spend(Budget::kVisit * spans.size());
  std::ranges::sort(spans);
  size_t count = 0;
  for (auto [start, end] : spans) {
    if (count && start <= spans[count - 1].second) {
      spans[count - 1].second = std::max(spans[count - 1].second, end);
    } else {
      spans[count++] = {start, end};
    }
  }
  spans.resize(count);
}

auto first_ending_after(const auto& spans, int64_t position) {
  return std::ranges::upper_bound(spans, position, {}, [](auto span) { return span.second; });
}

}  // namespace

int64_t Flow::origin(const Layout& layout, const Slice& part) const {
  return part.start + (layout.is_apart ? 0 : plan_.base(part));
}

// Calls visit(interval, range, position): the range is in the buffer, the position in the array.
void Flow::each_interval(Layout& layout, const Slice& part, auto visit) {
  auto& array = layout.arrays[plan_.array(part, layout.is_apart)];
  const int64_t first = origin(layout, part);
  auto entry = cut(array, first);
  for (auto end = cut(array, first + part.length); entry != end;) {
    auto& [start, interval] = *entry++;
    Budget::spend(Budget::kVisit * (1 + interval.writes.size()));
    visit(interval, Slice{part.rank, part.buffer, part.start + start - first, entry->first - start},
          start);
  }
}

Flow::Flow(const Plan& plan, Links& links) : plan_(plan), links_(links), visits_(plan.ranks()) {
  layouts_.push_back({false, {}});
  if (plan.also_separate) layouts_.push_back({true, {}});
  for (Layout& layout : layouts_) {
    layout.arrays.resize(plan.ranks() * kBuffers);
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      for (int buffer : {kInput, kOutput, kScratch}) {
        const Slice whole = plan.whole(rank, buffer);
        auto& array = layout.arrays[plan.array(whole, layout.is_apart)];
        array.try_emplace(0);
        array.try_emplace(origin(layout, whole) + whole.length);
      }
      each_interval(layout, plan.whole(rank, kInput),
                    [](Interval& interval, Slice, int64_t) { interval.is_input = true; });
    }
  }
}

void Flow::run(int task, const Clock& clock) {
  const int64_t first = plan_.slice_offsets[task], end = plan_.slice_offsets[task + 1];
  const int64_t first_destination = first + plan_.sources[task];
  for (int64_t row = first; row < end; ++row) {
    const Slice part = plan_.slice(row);
    if (part.buffer == kScratch || part.rank == plan_.rank_of(task)) continue;
    visits_[part.rank].push_back({{task, int(part.buffer), clock.now, {}}, part});
  }
  for (Layout& layout : layouts_) {
    auto is_written = [&](int64_t row) {
      return !plan_.copies_onto_itself(task, plan_.slice(row), layout.is_apart);
    };
    bool is_idle = true;
    for (int64_t row = first_destination; row < end; ++row) is_idle &= !is_written(row);
    for (int64_t row = first; row < end; ++row) {
      const Slice part = plan_.slice(row);
      Use use{{task, int(part.buffer), clock.now, {}}, origin(layout, part), is_idle};
      if (row < first_destination) {
        read(layout, use, part, clock);
      } else if (is_written(row)) {
        if (plan_.crosses_hosts(task, part.rank)) {
          use.link_position = links_.next_signal(plan_.stream[task], part.rank);
        }
        write(layout, use, part, clock);
      }
    }
  }
}

void Flow::add_hazard(const Fault& fault, int64_t first_unit, int64_t units) {
  hazards_.push_back({{int(fault.task), first_unit, first_unit + units}, int(faults_.size())});
  faults_.push_back(fault);
}

void Flow::exit(int rank, const Clock& clock) {
  for (const auto& [access, part] : visits_[rank]) {
    if (clock.covers(access.event)) continue;
    hazards_.push_back({{kNone, 0, 0}, int(faults_.size())});
    faults_.push_back({kAfterExit, access.task, kNone, part, false, 0});
  }
}

void Flow::read(Layout& layout, const Use& use, const Slice& part, const Clock& clock) {
  each_interval(layout, part, [&](Interval& interval, Slice range, int64_t position) {
    const int64_t unit = position - use.origin;
    if (!use.is_idle) {
      depend({use.task, unit, unit + range.length}, interval, use.origin);
      if (interval.writes.empty() && !interval.is_input) {
        add_hazard({kUninitialized, use.task, kNone, range, false, 0}, unit, range.length);
      }
    }
    for (const Use& write : interval.writes) {
      if (write.precedes(use, clock, links_)) continue;
      return race(kReadAfterWrite, use, write, range, position);
    }
    interval.reads.push_back(use);
  });
}

void Flow::write(Layout& layout, const Use& use, const Slice& part, const Clock& clock) {
  each_interval(layout, part, [&](Interval& interval, Slice range, int64_t position) {
    auto& [is_input, writes, contest, reads, settled] = interval;
    std::erase_if(writes, [&](const Use& write) { return write.precedes(use, clock, links_); });
    contest = kNone;
    if (!writes.empty()) {
      const Use& rival = writes.back();
      contest = faults_.size();
      faults_.push_back(
          {kWriteAfterWrite, use.task, rival.task, range, rival.buffer != use.buffer, 0});
      settled = 0;
    }
    Budget::spend(Budget::kVisit * (reads.size() - settled));
    for (size_t index = settled; index < reads.size(); ++index) {
      if (clock.covers(reads[index].event)) {
        reads[settled++] = reads[index];
      } else {
        race(kWriteAfterRead, reads[index], use, range, position);
      }
    }
    reads.resize(settled);
    writes.push_back(use);
  });
}

void Flow::depend(Units reader, const Interval& interval, int64_t reader_origin) {
  if (interval.contest != kNone) hazards_.push_back({reader, interval.contest});
  if (interval.writes.empty()) return;
  const Use& write = interval.writes.back();
  edges_.push_back({reader, write.task, reader_origin - write.origin});
}

// The range is as the later of the two names it.
void Flow::race(Cause cause, const Use& reader, const Use& writer, Slice range, int64_t position) {
  const bool in_place = reader.buffer != writer.buffer;
  if (reader.is_idle) {
    return faults_.push_back({kRacingSelfCopy, reader.task, writer.task, range, false, 0});
  }
  const int64_t unit = position - reader.origin;
  hazards_.push_back({{reader.task, unit, unit + range.length}, int(faults_.size())});
  const bool reads_later = cause == kReadAfterWrite;
  faults_.push_back({cause, (reads_later ? reader : writer).task,
                     (reads_later ? writer : reader).task, range, in_place, 0});
}

// The caller sees an input again, unless it has given that array up for the output.
void Flow::read_results(Layout& layout) {
  for (int rank = 0; rank < plan_.ranks(); ++rank) {
    const bool sees_input = layout.is_apart || !plan_.in_place[rank] || !plan_.states_result;
    for (int buffer : {kInput, kOutput}) {
      if (buffer == kInput && !sees_input) continue;
      each_interval(layout, plan_.whole(rank, buffer),
                    [&](Interval& interval, Slice range, int64_t position) {
                      depend({kNone, position, position + range.length}, interval, 0);
                    });
    }
  }
}

// Backwards, so all that read a task come before the task's own reads.
Vector<Flow::Spans> Flow::live_units() const {
  Vector<Spans> live(plan_.tasks());
  int tidied = kNone;
  for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
    const auto [task, start, end] = edge->reader;
    auto keep = [&](int64_t from, int64_t to) {
      Budget::spend(Budget::kVisit);
      live[edge->writer].emplace_back(from + edge->shift, to + edge->shift);
    };
    if (task == kNone) {
      keep(start, end);
      continue;
    }
    if (std::exchange(tidied, task) != task) tidy(live[task]);
    auto span = first_ending_after(live[task], start);
    for (; span != live[task].end() && span->first < end; ++span) {
      keep(std::max(start, span->first), std::min(end, span->second));
    }
  }
  for (Spans& spans : live) tidy(spans);
  return live;
}

void Flow::judge(Faults& harmful, Faults& harmless) {
  for (Layout& layout : layouts_) read_results(layout);
  const Vector<Spans> live = live_units();
  Vector<bool> matters(faults_.size());
  for (const auto& [reader, fault] : hazards_) {
    if (reader.task != kNone) {
      auto span = first_ending_after(live[reader.task], reader.start);
      if (span == live[reader.task].end() || span->first >= reader.end) continue;
    }
    matters[fault] = true;
  }
  for (size_t index = 0; index < faults_.size(); ++index) {
    const auto& [cause, task, other, range, in_place, repeats] = faults_[index];
    (matters[index] ? harmful : harmless).add(Cause(cause), task, other, range, in_place);
  }
}

}  // namespace plait::prover
