// What each rank is to do, as stress_script.py writes it: whole numbers, lists with a length.
#pragma once

#include <istream>

#include "core/collective/program.hpp"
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
  std::optional<Call> call;
  bool shared = false;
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

  std::optional<Binding> binding() {
    if (!number()) return std::nullopt;
    const auto step = [&] {
      return Step{StepKind(word()), word(), word(), word(), word(), word(),
                  word() != 0,      word(), word(), word(), word()};
    };
    const auto operand = [&] { return Operand{word(), Space(word()), word()}; };
    const std::shared_ptr<Program> program(
        new Program{list(step), list(operand), numbers<uint32_t>(), size()});
    return Binding{program, numbers<size_t>(), numbers<size_t>(), size(), size(),
                   size(),  number() != 0};
  }

  Action action() {
    Action action;
    action.items = list([&] { return Item{number() != 0, number(), number(), pattern()}; });
    if (!number()) return action;
    Call& call = action.call.emplace(size(), "a call");
    call.staged = binding();
    call.direct = binding();
    call.direct_needs = {number() != 0, number() != 0};
    call.kernel = find_kernel("uint8", "sum");
    call.sent = numbers<uint64_t>();
    call.expected = numbers<uint64_t>();
    action.shared = number();
    action.input = numbers<uint8_t>();
    action.expected = numbers<uint8_t>();
    return action;
  }

  std::istream& in_;
};

}  // namespace plait
