#include "core/memory/segment.hpp"

#include <algorithm>
#include <cstring>

namespace plait {

using enum std::memory_order;

CallRecord::Text::Text(std::string_view description) {
  renew(description.copy(reinterpret_cast<char*>(words.data()), kTextBytes));
}

// A sequence lock. Its fields are stored with release and loaded with acquire, so a reader that saw
// any field of a newer call also sees that the sequence number has changed.
void CallRecord::write(uint64_t sequence, const Contents& contents, const Text& text) {
  sequence_.store(0, relaxed);
  signature_.store(contents.signature, release);
  input_.store(contents.heap_offsets[0], release);
  output_.store(contents.heap_offsets[1], release);
  if (text_id_.load(relaxed) != text.id) {
    text_id_.store(text.id, relaxed);
    text_bytes_.store(text.bytes, release);
    for (size_t word = 0; word < divide_up(text.bytes, 8); ++word) {
      text_[word].store(text.words[word], release);
    }
  }
  sequence_.store(sequence, release);
}

std::optional<CallRecord::Contents> CallRecord::read(uint64_t sequence, std::string* text) const {
  if (sequence == 0 || sequence_.load(acquire) != sequence) return std::nullopt;
  const Contents contents{signature_.load(acquire), {input_.load(acquire), output_.load(acquire)}};
  if (text) {
    decltype(Text::words) words;
    std::ranges::transform(text_, words.begin(),
                           [](const Word& word) { return word.load(acquire); });
    text->assign(reinterpret_cast<const char*>(words.data()),
                 std::min<size_t>(text_bytes_.load(acquire), kTextBytes));
  }
  if (sequence_.load(relaxed) != sequence) return std::nullopt;
  return contents;
}

}  // namespace plait
