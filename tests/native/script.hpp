// What each rank is to do, as stress_script.py writes it: whole numbers, lists with a length.
#pragma once

#include <istream>

#include "core/collective/call.hpp"
#include "core/p2p/matcher.hpp"

namespace plait {

using Bytes = std::vector<uint8_t>;

struct Item {
  bool sends;
  int64_t peer, tag;
  Bytes content;
};

// A collective call, or else a batch.
struct Action {
  enum class Memory { ordinary, shared, strided };

  std::shared_ptr<const Selection> selection;
  Counts counts;
  bool sums = false;
  Memory memory{};
  Bytes input, expected;
  std::vector<Item> items;
};

struct Script {
  Layout layout;
  std::vector<size_t> hosts;
  std::vector<std::vector<Action>> actions;  // by rank
};

class ScriptReader {
 public:
  explicit ScriptReader(std::istream& in) : in_(in) { in_.exceptions(std::ios::failbit); }

  Script script() {
    return {{size(), size(), size(), size()}, numbers<size_t>(), list([&] {
              return list([&] { return action(); });
            })};
  }

 private:
  int64_t number() {
    int64_t value;
    in_ >> value;
    return value;
  }
  size_t size() { return number(); }
  uint32_t word() { return number(); }

  auto list(auto read) -> std::vector<decltype(read())> {
    std::vector<decltype(read())> values;
    for (size_t left = size(); left > 0; --left) values.push_back(read());
    return values;
  }

  template <class T>
  std::vector<T> numbers() {
    return list([&] { return T(number()); });
  }

  // A short seed stands for a long message.
  Bytes pattern() {
    const size_t seed = size();
    Bytes bytes(size());
    for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = (seed + at) % 251;
    return bytes;
  }

  bool flag() { return number() != 0; }
  std::vector<uint32_t> words() { return numbers<uint32_t>(); }

  Geometry geometry() {
    const auto place = [&] { return Geometry::Place{Space(word()), word()}; };
    return {words(), list(place), {words(), words()},         {word(), word()}, {words(), words()},
            size(),  size(),      Geometry::Aliasing(word()), flag(),           flag(),
            flag(),  flag()};
  }

  std::shared_ptr<Program> program() {
    if (!flag()) return nullptr;
    const auto step = [&] {
      return Step{StepKind(word()), word(), word(), word(), word(), word(),
                  flag(),           word(), word(), word(), word()};
    };
    const auto operand = [&] { return Operand{word(), Space(word()), word()}; };
    return std::shared_ptr<Program>(
        new Program{list(step), list(operand), words(), size(), geometry()});
  }

  Action action() {
    Action action;
    action.items = list([&] { return Item{flag(), number(), number(), pattern()}; });
    if (flag()) {
      action.selection.reset(new Selection{program(),
                                           program(),
                                           {flag(), flag()},
                                           flag(),
                                           {size(), size()},
                                           size(),
                                           "a call",
                                           "",
                                           size()});
      action.counts = {size(), numbers<uint64_t>()};
      action.sums = flag();
    }
    action.memory = Action::Memory(number());
    if (!action.selection) return action;
    action.input = numbers<uint8_t>();
    action.expected = numbers<uint8_t>();
    return action;
  }

  std::istream& in_;
};

}  // namespace plait
