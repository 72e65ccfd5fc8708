#include "jpeg.h"

#include <dlfcn.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include "jpeg_abi.h"

namespace plait::pixels {
namespace {

// Chroma is interpolated from its neighbours, which the columns at a crop's edge lack.
constexpr int64_t kMargin = 8;
constexpr int kRowsAtOnce = 4;
constexpr uint8_t kMarker = 0xFF, kFirstRestart = 0xD0, kEndOfImage = 0xD9;

// One use of the library, which any error or warning ends.
class Decoding {
 public:
  explicit Decoding(const JpegFunctions& jpeg) : jpeg_(jpeg) {
    state_.err = jpeg.std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = [](Decompressor* state, int level) {
      if (level < 0) give_up(state);
    };
  }
  Decoding(const Decoding&) = delete;
  ~Decoding() { jpeg_.destroy(&state_); }

  // libjpeg leaves `steps` by a long jump, so they must hold nothing that has a destructor.
  template <class Steps>
  [[gnu::noinline]] bool attempt(Steps steps) {
    if (setjmp(way_out_)) return false;
    jpeg_.create(&state_, jpeg_.version, jpeg_.decompressor_bytes);
    return steps(&state_);
  }

  int first_number_in_error() const { return errors_.msg_parm[0]; }

 private:
  [[noreturn]] static void give_up(Decompressor* state) {
    std::longjmp(static_cast<Decoding*>(state->client_data)->way_out_, 1);
  }

  const JpegFunctions& jpeg_;
  Decompressor state_{};
  JpegErrors errors_{};
  std::jmp_buf way_out_;
};

// The library refuses a wrong version, and then a wrong size, and each time names the right one.
bool learn_version(JpegFunctions& jpeg) {
  const auto objection = [&] {
    Decoding decoding(jpeg);
    return decoding.attempt([](Decompressor*) { return true; }) ? 0
                                                                : decoding.first_number_in_error();
  };
  jpeg.version = objection();
  if (jpeg.version != 62 && jpeg.version != 70 && jpeg.version != 80) return false;
  jpeg.decompressor_bytes = objection();
  return jpeg.decompressor_bytes <= sizeof(Decompressor) && objection() == 0;
}

// Whether the scan's data runs up to the end-of-image marker. If so the file is not cut short, and
// damage in the rows that are not read could only spoil those rows.
bool is_whole(const JpegInput& scan) {
  const uint8_t *next = scan.next_input_byte, *end = next + scan.bytes_in_buffer;
  while (end - next >= 2) {
    next = static_cast<const uint8_t*>(std::memchr(next, kMarker, end - next - 1));
    if (next == nullptr) break;
    if (next[1] != 0 && (next[1] & ~7) != kFirstRestart) return next[1] == kEndOfImage;
    next += 2;
  }
  return false;
}

}  // namespace

std::optional<JpegLibrary> JpegLibrary::linked_to(const char* path) {
  // It is never closed, just as Python never unloads a module.
  void* object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [object]<class Function>(Function& function, const char* name) {
    return (function = reinterpret_cast<Function>(dlsym(object, name))) != nullptr;
  };
  JpegFunctions jpeg{};
  const bool is_usable =
      object != nullptr && find(jpeg.std_error, "jpeg_std_error") &&
      find(jpeg.create, "jpeg_CreateDecompress") && find(jpeg.destroy, "jpeg_destroy_decompress") &&
      find(jpeg.mem_src, "jpeg_mem_src") && find(jpeg.read_header, "jpeg_read_header") &&
      find(jpeg.has_multiple_scans, "jpeg_has_multiple_scans") &&
      find(jpeg.start_decompress, "jpeg_start_decompress") &&
      find(jpeg.crop_scanline, "jpeg_crop_scanline") &&
      find(jpeg.skip_scanlines, "jpeg_skip_scanlines") &&
      find(jpeg.read_scanlines, "jpeg_read_scanlines") && learn_version(jpeg);
  if (!is_usable) return std::nullopt;
  JpegLibrary library;
  library.functions_ = std::make_shared<JpegFunctions>(jpeg);
  return library;
}

std::optional<Rows<uint8_t>> JpegLibrary::decode(std::span<const uint8_t> file,
                                                 const JpegWindow& window,
                                                 std::span<uint8_t> memory) const {
  const JpegFunctions& jpeg = *functions_;
  const int64_t channels = window.space == ColourSpace::kGrey ? 1 : 3;
  const Span rows = window.rows, columns = window.columns;
  unsigned left = std::max<int64_t>(columns.first - kMargin, 0);
  unsigned width = std::min(columns.first + columns.count + kMargin, window.width) - left;
  const bool is_decoded = Decoding(jpeg).attempt([&](Decompressor* state) {
    jpeg.mem_src(state, file.data(), file.size());
    jpeg.read_header(state, true);
    if (state->image_height != window.height || state->image_width != window.width) return false;
    if (jpeg.has_multiple_scans(state) || !is_whole(*state->src)) return false;
    state->out_color_space = static_cast<int>(window.space);
    jpeg.start_decompress(state);
    jpeg.crop_scanline(state, &left, &width);  // It widens the columns to start at a block.
    if (rows.count * width * channels > std::ssize(memory)) return false;
    if (rows.first > 0 && jpeg.skip_scanlines(state, rows.first) != rows.first) return false;
    for (int64_t done = 0; done < rows.count;) {
      uint8_t* starts[kRowsAtOnce];
      const int count = std::min<int64_t>(kRowsAtOnce, rows.count - done);
      for (int i = 0; i < count; ++i) starts[i] = memory.data() + (done + i) * width * channels;
      const unsigned read = jpeg.read_scanlines(state, starts, count);
      if (read == 0) return false;
      done += read;
    }
    return true;
  });
  if (!is_decoded) return std::nullopt;
  return Rows<uint8_t>{memory.data() + (columns.first - left) * channels, rows.count,
                       columns.count * channels, width * channels};
}

}  // namespace plait::pixels
