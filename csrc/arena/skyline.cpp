#include "skyline.h"

namespace plait::arena {

Skyline::Skyline(const std::vector<Buffer>& buffers, Meter& meter)
    : buffers_(buffers),
      meter_(meter),
      sections_(count_sections(buffers)),
      offsets_(buffers.size(), -1) {
  std::vector<std::vector<int>> ending(size());
  Section running{.latest_start = std::ranges::max(buffers, {}, &Buffer::ceiling).ceiling};
  for (int at = 0, number = 0; at < size(); ++at) {
    first_buffer_from_.push_back(number);
    for (; number < std::ssize(buffers) && buffers[number].span.first == at; ++number) {
      int last = buffers[number].span.last;
      ending[last - 1].push_back(number);
      running.count(number, buffers[number], +1);
      if (running.witness < 0 || last > buffers[running.witness].span.last)
        running.witness = number;
    }
    running.continuing = running.unplaced - ending[at].size();
    sections_[at] = running;
    for (int ended : ending[at]) running.count(ended, buffers[ended], -1);
  }
  first_buffer_from_.push_back(buffers.size());
  meter_.spend(20 * buffers.size());
}

uint64_t Skyline::hash(Span span) const {
  uint64_t sum = 0;
  for (int at = span.first; at < span.last; ++at) {
    const Section& section = sections_[at];
    uint64_t floor =
        section.unplaced ? 2 * static_cast<uint64_t>(section.level) + section.is_solid : 0;
    sum += scrambled(section.unplaced_hash + floor + scrambled(~at));
  }
  meter_.spend(span.length());
  return sum;
}

bool Skyline::is_overfull() const {
  return std::ranges::min(sections_, {}, &Section::latest_start).latest_start < 0;
}

Conflict Skyline::place(int number) {
  const Buffer& buffer = buffers_[number];
  offsets_[number] = buffer.offset_from(floor_of(sections_[buffer.span.first].level));
  Level level = open_at(offsets_[number] + buffer.size);
  for (int at = buffer.span.first; at < buffer.span.last; ++at) {
    Section& section = edit(at, number);
    section.level = level;
    section.is_solid = true;
    section.count(number, buffer, -1);
    section.continuing -= at + 1 < buffer.span.last;
  }
  return renew_witnesses(buffer.span, level);
}

Conflict Skyline::raise(Span span, Level level) {
  for (int at = span.first; at < span.last; ++at) {
    Section& section = edit(at);
    section.level = level;
    section.is_solid = false;
  }
  return renew_witnesses(span, level);
}

void Skyline::undo(size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    const Change& change = trail_.back();
    sections_[change.section] = change.before;
    if (change.placed >= 0) offsets_[change.placed] = -1;
  }
}

Section& Skyline::edit(int section, int placed) {
  meter_.spend(4);
  trail_.push_back({section, placed, sections_[section]});
  return sections_[section];
}

Conflict Skyline::renew_witnesses(Span raised, Level level) {
  Span reach = raised;
  while (reach.first > 0 && sections_[reach.first - 1].continuing) --reach.first;
  while (sections_[reach.last - 1].continuing) ++reach.last;
  meter_.spend(reach.length());
  for (int at = reach.first; at < reach.last; ++at) {
    const Section& section = sections_[at];
    if (!section.unplaced) continue;
    if (is_placed(section.witness) ||
        (level > open_at(section.latest_start) && buffers_[section.witness].span.meets(raised))) {
      if (Conflict conflict = find_witness(at)) return conflict;
    }
  }
  return {};
}

// Without one, the floors around the section have lifted all its buffers too high.
Conflict Skyline::find_witness(int section) {
  Level limit = open_at(sections_[section].latest_start);
  Span walls{section, section + 1};
  if (sections_[section].level > limit) return walls;
  int last = section + 1;  // Every floor from `section` to here is low enough.
  for (int first = section;; --first) {
    meter_.spend(2 + first_buffer_from_[first + 1] - first_buffer_from_[first]);
    for (int number = first_buffer_from_[first]; number < first_buffer_from_[first + 1]; ++number) {
      int end = buffers_[number].span.last;
      if (end <= section || is_placed(number)) continue;
      for (; last < end && sections_[last].level <= limit; ++last) meter_.spend(1);
      if (end <= last) {
        edit(section).witness = number;
        return {};
      }
      walls.last = last + 1;
    }
    if (first == 0 || !sections_[first - 1].continuing) return walls;
    if (sections_[first - 1].level > limit) return Span{first - 1, walls.last};
  }
}

}  // namespace plait::arena
