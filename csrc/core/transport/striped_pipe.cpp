#include "core/transport/striped_pipe.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

namespace plait {
namespace {

constexpr size_t kStripeBytes = 64 << 10;
constexpr size_t kLoneStripeBytes = 1 << 20;  // while only lane 0 is used
constexpr size_t kShortWriteBytes = 16 << 10;
// The kernel takes bytes until so many are unsent, and reports room below half of that. So a lane
// with room takes a whole stripe, and no lane hoards bytes that another could send sooner.
constexpr int kMostUnsentBytes = 2 * kStripeBytes + 4096;
constexpr auto kLookPeriod = std::chrono::milliseconds(2);

// With 0, the system's default.
void limit_unsent(int socket, int bytes) {
  setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

}  // namespace

void StripedPipe::attach(size_t lane, Descriptor socket, std::unique_ptr<TlsSession> tls,
                         std::function<void()> ask_for_lanes) {
  if (lane && has_headers_) lanes_.resize(kMaxLanes);
  if (lane >= lanes_.size() || lanes_[lane].pipe.fd() >= 0)
    throw std::invalid_argument("no link awaits this socket");
  lanes_[lane].pipe.attach(std::move(socket), std::move(tls));
  ask_for_lanes_ = std::move(ask_for_lanes);
  if (!lane) return void(has_headers_ = bool(ask_for_lanes_));
  limit_unsent(lanes_[lane].pipe.fd(), kMostUnsentBytes);
}

size_t StripedPipe::write(std::span<const Piece> pieces) {
  if (!has_headers_) return lanes_[0].pipe.write(pieces);
  if (broken()) return 0;
  if (!outgoing_.header.bytes) {
    size_t offered = 0;
    for (const Piece piece : pieces) offered += piece.size();
    if (!start_stripe(offered)) return 0;
  }
  if (outgoing_.header.bytes <= kShortWriteBytes) return write_stripe(pieces);
  const auto began = Clock::now();
  const size_t bytes = write_stripe(pieces);
  if (!bytes) return 0;
  const auto now = Clock::now();
  work_ += now - began;
  if (now >= next_look_) consult_policy(now);
  return bytes;
}

void StripedPipe::consult_policy(Clock::time_point now) {
  next_look_ = now + kLookPeriod;
  std::array<FlowCounters, kMaxLanes> counters;
  for (size_t lane = 0; lane < lanes_.size(); ++lane)
    counters[lane] = FlowCounters::of(lanes_[lane].pipe.fd());
  const bool has_striped = policy_.stripes();
  policy_.observe(std::span(counters).first(lanes_.size()),
                  std::exchange(work_, {}) / std::chrono::microseconds(1));
  if (policy_.stripes() != has_striped)
    limit_unsent(first().fd(), has_striped ? 0 : kMostUnsentBytes);
  if (policy_.wants_lanes() && ask_for_lanes_) std::exchange(ask_for_lanes_, nullptr)();
}

bool StripedPipe::start_stripe(size_t offered_bytes) {
  if (!policy_.stripes() || offered_bytes <= kShortWriteBytes) {
    outgoing_.header = {uint32_t(std::min(offered_bytes, kLoneStripeBytes)), 0};
    return true;
  }
  std::array<pollfd, kMaxLanes> sockets;
  for (size_t lane = 0; lane < kMaxLanes; ++lane) sockets[lane] = {lanes_[lane].pipe.fd(), POLLOUT};
  if (poll(sockets.data(), kMaxLanes, 0) <= 0) return false;
  size_t lane = 0, least = SIZE_MAX;
  for (size_t each = 0; each < kMaxLanes && least > kShortWriteBytes; ++each) {
    const size_t load = sockets[each].revents ? lanes_[each].pipe.unacknowledged_bytes() : SIZE_MAX;
    if (load < least) lane = each, least = load;
  }
  outgoing_.header = {uint32_t(std::min(offered_bytes, kStripeBytes)), uint32_t(lane)};
  return true;
}

size_t StripedPipe::write_stripe(std::span<const Piece> pieces) {
  std::array<Piece, kMaxPieces + 1> parts;
  parts[0] = std::as_bytes(std::span(&outgoing_.header, 1)).subspan(outgoing_.header_done);
  size_t count = 1;
  for (size_t left = outgoing_.header.bytes; left && count <= pieces.size(); ++count) {
    parts[count] = pieces[count - 1].first(std::min(left, pieces[count - 1].size()));
    left -= parts[count].size();
  }
  if (outgoing_.header.lane && !outgoing_.is_past_header()) {
    outgoing_.header_done += lanes_[0].pipe.write(std::span(parts).first(1));
    if (!outgoing_.is_past_header()) return 0;
    parts[0] = {};
  }
  TcpPipe& pipe = lanes_[outgoing_.header.lane].pipe;
  const size_t written = pipe.write(std::span(parts).first(count));
  if (outgoing_.header.lane && pipe.broken()) fail();
  const size_t of_header = std::min(written, parts[0].size());
  outgoing_.header_done += of_header;
  outgoing_.advance(written - of_header);
  return written - of_header;
}

// Neither end may be reading the lane that broke. Both find the end of lane 0, after what has come.
void StripedPipe::fail() {
  has_failed_ = true;
  for (const Lane& lane : lanes_) shutdown(lane.pipe.fd(), SHUT_RDWR);
}

size_t StripedPipe::read(Destination room) {
  if (!has_headers_) return lanes_[0].pipe.read(room);
  while (!incoming_.is_past_header()) {
    const auto header = std::as_writable_bytes(std::span(&incoming_.header, 1));
    const size_t bytes = lanes_[0].pipe.read({header.subspan(incoming_.header_done)});
    if (!bytes) return 0;
    incoming_.header_done += bytes;
  }
  const Header header = incoming_.header;
  if (header.lane >= kMaxLanes || !header.bytes)
    throw std::runtime_error("a peer sent a stripe that cannot exist");
  if (header.lane >= lanes_.size()) return 0;  // this end is about to get its socket
  const bool is_long = header.bytes > kShortWriteBytes;
  const auto began = is_long ? Clock::now() : Clock::time_point();
  const size_t bytes = lanes_[header.lane].pipe.read(
      {room.bytes.first(std::min<size_t>(room.bytes.size(), header.bytes))});
  if (is_long && bytes) work_ += Clock::now() - began;
  incoming_.advance(bytes);
  return bytes;
}

void StripedPipe::watch(SocketWatch& watch, size_t peer, bool has_output) {
  const bool reads = !ended(), writes = has_output && !broken();
  for (size_t number = 0; number < lanes_.size(); ++number) {
    Lane& lane = lanes_[number];
    if (lane.pipe.fd() < 0) continue;
    uint32_t wanted = 0;
    if (reads && number == incoming_.next_lane()) wanted |= EPOLLIN;
    if (writes && (!outgoing_.header.bytes || number == outgoing_.next_lane())) wanted |= EPOLLOUT;
    watch.change(lane.pipe.fd(), peer, lane.watched, wanted);
  }
}

bool StripedPipe::may_have_unwatched_input() const {
  return first().has_buffered() || incoming_.next_lane() ||
         (!(lanes_[0].watched & EPOLLIN) && !ended());
}

bool StripedPipe::ended() const {
  const size_t lane = incoming_.next_lane();
  return lane < lanes_.size() && lanes_[lane].pipe.ended();
}

std::string StripedPipe::failure() const {
  for (const Lane& lane : lanes_) {
    if (!lane.pipe.failure().empty()) return lane.pipe.failure();
  }
  return {};
}

size_t StripedPipe::unacknowledged_bytes() const {
  size_t bytes = 0;
  for (const Lane& lane : lanes_) bytes += lane.pipe.unacknowledged_bytes();
  return broken() ? 0 : bytes;
}

size_t StripedPipe::unread_bytes() const {
  size_t bytes = 0;
  for (const Lane& lane : lanes_) bytes += lane.pipe.unread_bytes();
  return bytes;
}

void StripedPipe::disown() {
  for (Lane& lane : lanes_) lane.pipe.disown();
}

}  // namespace plait
